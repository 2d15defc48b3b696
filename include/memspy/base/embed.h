/* Files that the assembler puts into the program, as they stand. */
#pragma once

#define MS_FILE(path) ".incbin \"" path "\"\n"
/* Defines @symbol, an array of char: the @files one after another, and a terminator. */
#define MS_EMBED(symbol, files) \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ":\n" files MS_EMBED_END)
#define MS_EMBED_END ".byte 0\n.popsection"
