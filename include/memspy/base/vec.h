/* Growable arrays, and binary search in sorted ones, for every folder. A zeroed vector is empty. */
#pragma once

#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#define MS_VEC(type)     \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

typedef MS_VEC(pid_t) ms_pid_list;

void *ms_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));

#define ms_vec_reserve(vec, wanted)                                               \
    ((void)((wanted) > (vec)->capacity &&                                         \
            ((vec)->items = ms_vec_grow((vec)->items, &(vec)->capacity, (wanted), \
                                        sizeof(__typeof__(*(vec)->items))))))

#define ms_vec_push(vec, ...)                       \
    do {                                            \
        ms_vec_reserve(vec, (vec)->count + 1);      \
        (vec)->items[(vec)->count] = (__VA_ARGS__); \
        (vec)->count++;                             \
    } while (0)

/* Adds zeroed items until there are at least @wanted. */
#define ms_vec_lengthen(vec, wanted)                          \
    do {                                                      \
        while ((vec)->count < (wanted))                       \
            ms_vec_push(vec, (__typeof__(*(vec)->items)){0}); \
    } while (0)

#define ms_vec_last(vec) (&(vec)->items[(vec)->count - 1])

/* Removes an item by moving the last one into its place. */
#define ms_vec_remove(vec, index) ((vec)->items[index] = (vec)->items[--(vec)->count])

/* Removes the first item, and keeps the order of the rest. */
#define ms_vec_remove_first(vec) \
    memmove((vec)->items, (vec)->items + 1, --(vec)->count * sizeof(__typeof__(*(vec)->items)))

/* With __auto_type, GCC 8 would make @item itself const where @vec is. */
#define ms_vec_each(item, vec)                             \
    for (__typeof__(*(vec)->items) *(item) = (vec)->items; \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define ms_vec_sort(vec, compare)                                                        \
    ((vec)->count > 1                                                                    \
         ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), compare) \
         : (void)0)

#define ms_vec_free(vec) \
    (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/*
 * Returns how many items have a key of at most @key, in an array sorted by the uint64_t that each
 * item starts with. In a list of ranges, only the last of those can contain the address @key.
 */
size_t ms_count_up_to(const void *items, size_t count, size_t item_size, unsigned long key);

#define ms_vec_count_up_to(vec, key) \
    ms_count_up_to((vec)->items, (vec)->count, sizeof(*(vec)->items), key)

/* Compares two items by the uint64_t that each starts with, for qsort. */
int ms_compare_keys(const void *left, const void *right);
