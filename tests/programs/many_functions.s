# 100,000 functions of four bytes each, named function_0 and so on.

.macro define_function
    .type function_\@, %function
function_\@:
    .fill 4, 1, 0x90
    .size function_\@, 4
.endm

    .text
    .globl main
main:
.rept 100000
    define_function
.endr
    .section .note.GNU-stack, "", %progbits
