// Code enough to fill a huge page. Linked before and after a program, it puts that inside one.
__asm__(".text\n.fill 0x200000, 1, 0xcc");
