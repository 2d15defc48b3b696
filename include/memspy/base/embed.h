/*
 * Embeds files in the executable with the assembler's .incbin. report/markup.c and cli/licences.c
 * use it.
 */
#pragma once

#define MS_FILE(path) ".incbin \"" path "\"\n"
/* Defines the char array @symbol: the @files, each an MS_FILE, concatenated, and then a NUL. */
#define MS_EMBED(symbol, files) \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ":\n" files MS_EMBED_END)
#define MS_EMBED_END ".byte 0\n.popsection"
