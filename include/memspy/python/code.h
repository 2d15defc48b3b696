/*
 * Code objects, cached by address. CPython frees them and reuses their addresses, so each entry
 * keeps the bytes that identify it, to compare before a sample uses it.
 *
 * An entry that has proved steady is compared after the thread has resumed: the same bytes before
 * and after the stop mean the same object during it. Any other is compared during the stop.
 * From 3.13 a counter in the interpreter often shows that no address can have been reused at all.
 */
#pragma once

#include <stdatomic.h>

#include "memspy/base/map.h"
#include "memspy/python/lines.h"
#include "memspy/python/object.h"

/* The part of a code object that outlives it. Counted, and never changed. */
struct ms_function {
    atomic_uint references;
    uint64_t key; /* a hash of the name and the file */
    char *name;
    char *file;
};

/* Takes over both strings. */
struct ms_function *ms_function_create(char *name, char *file);
struct ms_function *ms_function_share(struct ms_function *function);
void ms_function_release(struct ms_function *function);

#define MS_CODE_WITNESSES 4

struct ms_code {
    uint64_t last_sample;
    uint64_t epoch;       /* in which it was last found to be right, or 0 */
    unsigned checks_owed; /* during stops, before the entry counts as steady */
    struct ms_function *function;
    uint64_t address;
    int first_line;
    int64_t size;            /* of the bytecode; 0 where frames store a position, not a pointer */
    int64_t first_traceable; /* a frame before this offset has not started */

    uint8_t *line_table; /* until the first line is asked for */
    size_t line_table_size;
    ms_line_index lines;

    int32_t copy_number; /* the thread-local bytecode seen last */
    uint64_t copy_address;

    struct ms_span witnesses[MS_CODE_WITNESSES];
    size_t witness_count;
    uint8_t *testimony; /* what the witnesses held, end to end */
    size_t testimony_size;
};

struct ms_trusted_code {
    uint64_t address;
    struct ms_code *code;
};

/* A zeroed one is ready. */
struct ms_code_cache {
    struct ms_map by_address;
    size_t bytes;
    uint64_t code_type;
    bool names_may_lack; /* of types, as in a core without its binaries */
    uint64_t sample;
    uint64_t epoch;
    bool may_move;
    bool epoch_is_false;                     /* the counter has been caught out */
    MS_VEC(struct ms_trusted_code) by_depth; /* what recent stacks had, all right in this epoch */
    MS_VEC(struct ms_code *) unconfirmed;
    MS_VEC(struct ms_span) spans;
    MS_VEC(uint8_t) scratch;
};

/*
 * Entries handed out for earlier samples may be freed now. @epoch stays the same only while no code
 * object can have taken another's place; 0 if there is no telling. The frames of a thread that
 * @may_move can be dead ones, so they earn their code no trust.
 */
void ms_code_cache_begin_sample(struct ms_code_cache *cache, uint64_t epoch, bool may_move);
/* The epoch of a process whose only interpreter is at @interpreter. */
uint64_t ms_code_epoch(struct ms_objects objects, uint64_t interpreter);
/* Call this while the thread cannot move. */
int ms_code_cache_get(struct ms_code_cache *cache, struct ms_objects objects, uint64_t address,
                      struct ms_code **ret, struct ms_error *err);
/* Lets the next stacks that have @code at @depth find it without a search, while that is safe. */
void ms_code_cache_remember(struct ms_code_cache *cache, size_t depth, struct ms_code *code);

static inline struct ms_code *ms_code_cache_recall(const struct ms_code_cache *cache, size_t depth,
                                                   uint64_t address)
{
    return depth < cache->by_depth.count && cache->by_depth.items[depth].address == address
               ? cache->by_depth.items[depth].code
               : NULL;
}

/* Call this afterwards. Fails with MS_ERR_TORN if a steady entry was not what it seemed. */
int ms_code_cache_confirm(struct ms_code_cache *cache, struct ms_reader *reader,
                          struct ms_error *err);
void ms_code_cache_free(struct ms_code_cache *cache);

/* The line of the instruction at byte @offset, or 0 if it has none. */
int ms_code_line(struct ms_code *code, const struct ms_layout *layout, int64_t offset);
