/*
 * Remembers that memspy itself was refused a descriptor or memory. To the code that reads a target,
 * such a failure looks like a thread that has ended or a file that is missing. So every call on a
 * target notes it here, and commands ask here before they state a result.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/error.h"

/* Notes @error if it is one that means a shortage. For any thread. Keeps errno. */
void ms_shortage_note(int error);

/* Gives the result of @call, which on failure is negative with errno set. */
#define ms_note_if_short(call)           \
    ({                                   \
        __typeof__(call) noted = (call); \
        if (noted < 0)                   \
            ms_shortage_note(errno);     \
        noted;                           \
    })

/*
 * For code that is about to keep a descriptor that it cannot do without. If that would come out of
 * the reserve of fd_limit.h, notes a shortage and returns true.
 */
bool ms_shortage_of_fds(void);

/* How many have been noted, by all threads. */
uint64_t ms_shortage_count(void);
/* Fails with the cause and its remedy if one has been noted since the count was @count. */
int ms_shortage_since(uint64_t count, struct ms_error *err);

/* Fails in the same way if the user has yet to be told of one. Both are for the main thread. */
int ms_shortage_check(struct ms_error *err);
/* The same, for a caller that is about to tell the user. */
int ms_shortage_take(struct ms_error *err);

/* Fails with the cause and remedy of @error, without noting it. */
int ms_shortage_explain(int error, struct ms_error *err);
