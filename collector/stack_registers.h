// All that unwinding needs to know about an architecture. Registers have their DWARF numbers.
#pragma once

#include <elf.h>
#include <stdint.h>

// UNWIND_PERF_REGISTERS gives the DWARF number of each register of a perf sample, or -1.
#if defined(__x86_64__)
enum { UNWIND_MACHINE = EM_X86_64, UNWIND_REGISTERS = 17 };
enum { UNWIND_FRAME_POINTER = 6, UNWIND_STACK_POINTER = 7, UNWIND_IP = 16 };
enum { UNWIND_RETURN_ADDRESS = 16 };
#define UNWIND_ADDRESS_MASK UINT64_MAX
#define UNWIND_PERF_REGISTERS                                                                      \
    {0, 3, 2, 1, 4, 5, 6, 7, 16, -1, -1, -1, -1, -1, -1, -1, 8, 9, 10, 11, 12, 13, 14, 15}
#define UNWIND_PERF_MASK UINT64_C(0x1c0) // The frame, stack and instruction pointers.
#elif defined(__aarch64__)
enum { UNWIND_MACHINE = EM_AARCH64, UNWIND_REGISTERS = 33 };
enum { UNWIND_FRAME_POINTER = 29, UNWIND_STACK_POINTER = 31, UNWIND_IP = 32 };
enum { UNWIND_RETURN_ADDRESS = 30 };
#define UNWIND_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) // Without pointer authentication.
#define UNWIND_PERF_REGISTERS                                                                      \
    {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,                           \
     17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32}
#define UNWIND_PERF_MASK (UINT64_C(0xf) << 29) // The same, and the link register.
#else
#error "fdotap runs on x86-64 and AArch64"
#endif

struct frame_registers {
    uint64_t known; // A bit for each.
    uint64_t values[UNWIND_REGISTERS];
};

static inline void frame_registers_set(struct frame_registers *registers, unsigned number,
                                       uint64_t value) {
    registers->known |= UINT64_C(1) << number;
    registers->values[number] = value;
}
