/* Reads the small files of /proc and /sys that have a number, or a named number on each line. */
#pragma once

#include <stdint.h>

/* Returns the text of @folder/@name, which the caller frees, or NULL. */
char *ms_kernel_file_read(const char *folder, const char *name);
/* Returns the number after the @key that starts a line of @text, or @otherwise. @text may be NULL.
 */
uint64_t ms_kernel_text_number(const char *text, const char *key, uint64_t otherwise);
uint64_t ms_kernel_file_number(const char *folder, const char *name, const char *key,
                               uint64_t otherwise);
