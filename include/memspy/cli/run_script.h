/* Puts an interpreter before a Python script that `memspy run` is given as its command. */
#pragma once

/*
 * Returns the interpreter that @name needs, which the caller frees. NULL if @name is no Python
 * script, or is one that the kernel can start as it is.
 */
char *ms_interpreter_for(const char *name);
