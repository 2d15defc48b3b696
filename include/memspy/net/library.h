/*
 * Loads libcurl for ingest.c and libmicrohttpd for listener.c, with dlopen. Commands that do not
 * use the network then neither need these libraries nor spend time loading them. The static
 * build has them linked in.
 */
#pragma once

#include "memspy/base/error.h"

struct ms_library_function {
    const char *name;
    void *linked; /* its address in the static build, or NULL */
};

struct ms_library {
    const char *option;   /* the command-line option that needs the library */
    const char *package;  /* the Debian package that has it */
    const char *files[2]; /* sonames, tried in order */
    const struct ms_library_function *functions;
    size_t count;
};

/* Fills @ret with the addresses of the functions. The library stays loaded. */
int ms_library_load(const struct ms_library *library, void **ret, struct ms_error *err);

/* Applied to a list of X(name) entries, these give a struct of function pointers and its table. */
#define MS_LIBRARY_MEMBER(name) __typeof__(name) *(name);
#ifdef MS_STATIC
#define MS_LIBRARY_FUNCTION(name) {#name, (void *)(name)},
#else
#define MS_LIBRARY_FUNCTION(name) {#name, NULL},
#endif
