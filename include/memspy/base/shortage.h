/*
 * Records shortages: the kernel's refusals to give memspy itself a descriptor or memory. To the
 * code that reads a target, such a failure looks like a thread that has ended or a file that is
 * missing. So every system call on a target records it here, and commands check here before they
 * state a result.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/error.h"

/* Records a shortage if the errno value @error means one. Thread-safe, and keeps errno. */
void ms_shortage_note(int error);

/* Evaluates to the result of @call. If that is negative, passes errno to ms_shortage_note. */
#define ms_note_if_short(call)           \
    ({                                   \
        __typeof__(call) noted = (call); \
        if (noted < 0)                   \
            ms_shortage_note(errno);     \
        noted;                           \
    })

/*
 * Records a shortage and returns true if one more descriptor would come out of the reserve of
 * fd_limit.h. Call it before keeping an essential descriptor open.
 */
bool ms_shortage_of_fds(void);

/* Returns how many shortages all threads have recorded. */
uint64_t ms_shortage_count(void);
/* Fails with the cause and remedy if a shortage was recorded since ms_shortage_count was @count. */
int ms_shortage_since(uint64_t count, struct ms_error *err);

/*
 * Fails with the cause and remedy if the user has yet to be told of a shortage. Main thread only.
 */
int ms_shortage_check(struct ms_error *err);
/*
 * Like ms_shortage_check, but marks the shortage as reported, since the caller is about to tell the
 * user. Main thread only.
 */
int ms_shortage_take(struct ms_error *err);

/* Fails with the cause and remedy of the errno value @error, without recording a shortage. */
int ms_shortage_explain(int error, struct ms_error *err);
