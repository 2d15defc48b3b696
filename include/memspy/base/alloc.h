/*
 * Allocation, scope guards and small macros, for every folder. Running out of memory ends memspy,
 * which is safe for the target: the kernel releases whatever a dead tracer held.
 */
#pragma once

#include <stddef.h>

#define MS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* Each argument is evaluated once, since many read a clock or the target. */
#define MS_MIN(a, b) MS_PICK(a, <, b, __COUNTER__)
#define MS_MAX(a, b) MS_PICK(a, >, b, __COUNTER__)
/* @n keeps the names of nested uses apart, and has to be expanded before it is pasted. */
#define MS_PICK(a, op, b, n) MS_PICK_AS(a, op, b, n)
#define MS_PICK_AS(a, op, b, n)                                      \
    ({                                                               \
        __typeof__(1 ? (a) : (b)) first_##n = (a), second_##n = (b); \
        first_##n op second_##n ? first_##n : second_##n;            \
    })
/* -1, 0 or 1, for qsort. */
#define MS_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define MS_PRINTF(text, first) __attribute__((format(printf, text, first)))

_Noreturn void ms_out_of_memory(void);

/* Returns zeroed memory. */
void *ms_alloc(size_t size) __attribute__((returns_nonnull));
void *ms_resize(void *block, size_t count, size_t item_size) __attribute__((returns_nonnull));
char *ms_strdup(const char *text) __attribute__((returns_nonnull));
char *ms_strndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *ms_format(const char *format, ...) MS_PRINTF(1, 2) __attribute__((returns_nonnull));

/* Frees the block that *@pointer_to_block points to. This is the cleanup of ms_autofree. */
void ms_free_at(void *pointer_to_block);
/* Closes *fd if it is open and sets it to -1. Keeps errno. */
void ms_close_at(int *fd);

#define ms_autofree __attribute__((cleanup(ms_free_at)))
#define ms_autoclose __attribute__((cleanup(ms_close_at)))

/* Takes a pointer out of its scope guard. */
#define ms_steal(pointer)                       \
    ({                                          \
        __typeof__(pointer) stolen = (pointer); \
        (pointer) = NULL;                       \
        stolen;                                 \
    })
