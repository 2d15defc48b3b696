/* Tokens and passwords, which never come from the command line, where anyone can read them. */
#pragma once

#include "memspy/base/error.h"

/* A copy of @text without the spaces, line ends and byte order marks around it. To be freed. */
char *ms_secret_trim(const char *text);

/*
 * The one line of the file at @path or, if that is NULL, of the environment's @variable, trimmed.
 * Sets *@ret, which the caller frees, to NULL if there is neither. No error quotes the secret.
 */
int ms_secret_read(const char *path, const char *variable, char **ret, struct ms_error *err);
