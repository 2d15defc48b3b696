/*
 * Reads tokens and passwords from a file or the environment, for --push (ingest.c) and --listen
 * (daemon/routes.c). They never come from the command line, where anyone can read them.
 */
#pragma once

#include "memspy/base/error.h"

/*
 * Returns a copy of @text without the spaces, line ends and byte order marks around it. The caller
 * frees it.
 */
char *ms_secret_trim(const char *text);

/*
 * Reads a one-line secret from the file at @path or, if that is NULL, from the environment's
 * @variable, and trims it. Sets *@ret, which the caller frees, to NULL if there is neither. No
 * error quotes the secret.
 */
int ms_secret_read(const char *path, const char *variable, char **ret, struct ms_error *err);
