// Runs one of many variants of a host instruction, chosen at run time: for immediates, which an
// asm statement needs as constants. The assembler lays out all variants, 16 bytes apart.
#pragma once

// The text of an asm statement with a scratch register %[stub] that holds the variant's number. In
// `text`, the symbol `variant` is that number. Choosing leaves the flags alone.
#define ONE_OF(count, text)                                                                        \
    "lea (,%q[stub],8), %q[stub]; lea 1f(%%rip), %%r11; lea (%%r11,%q[stub],2), %%r11\n"           \
    "notrack jmp *%%r11\n"                                                                         \
    ".set variant, 0\n"                                                                            \
    ".balign 16\n1:\n"                                                                             \
    ".rept " #count "\n" text "\njmp 2f\n"                                                         \
    ".balign 16\n"                                                                                 \
    ".set variant, variant + 1\n"                                                                  \
    ".endr\n2:"
#define STUB_CLOBBER "r11"
