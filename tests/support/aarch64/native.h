// Runs one instruction on the CPU, or on its emulator, with every register under control.
#pragma once

#include <stdint.h>
#include <sys/user.h>

struct native_state {
    struct user_regs_struct general;
    struct user_fpsimd_struct vectors;
};

// A place in the middle of 2 MiB of undefined instructions, which can be read, written and run.
uint32_t *native_code(void);

// Runs from `state` to the next signal, leaves the registers in `state` and returns the signal.
int native_run(struct native_state *state);
