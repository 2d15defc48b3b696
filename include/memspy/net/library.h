/* The network libraries are loaded only when they are needed, so no other command pays for them. */
#pragma once

#include "memspy/base/error.h"

struct ms_library {
    const char *option;   /* that needs it */
    const char *package;  /* Debian's */
    const char *files[2]; /* either will do */
    const char *const *functions;
    size_t count;
};

/* Fills @ret with the addresses of the functions. The library stays loaded. */
int ms_library_load(const struct ms_library *library, void **ret, struct ms_error *err);

/* For a list of functions, as X(name): a struct's members, and their names. */
#define MS_LIBRARY_MEMBER(name) __typeof__(name) *(name);
#define MS_LIBRARY_NAME(name) #name,
