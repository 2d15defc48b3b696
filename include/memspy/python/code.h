/*
 * A cache of code objects by address, for stack.c and the other readers of frames. CPython frees
 * code objects and reuses their addresses, so each entry keeps a fingerprint, bytes that identify
 * the object, to compare before a sample uses it.
 *
 * A "steady" entry is compared after the thread has resumed: the same bytes before and after the
 * stop mean the same object during it. Any other entry is compared during the stop. From 3.13 a
 * counter in the interpreter, the "epoch", often shows that no address can have been reused.
 */
#pragma once

#include <stdatomic.h>

#include "memspy/base/map.h"
#include "memspy/python/lines.h"
#include "memspy/python/object.h"

/* The name and file of a code object, which can outlive it. Reference-counted and immutable. */
struct ms_function {
    atomic_uint references;
    uint64_t key; /* a hash of the name and the file */
    char *name;
    char *file;
};

/* Takes ownership of both strings. */
struct ms_function *ms_function_create(char *name, char *file);
struct ms_function *ms_function_share(struct ms_function *function);
void ms_function_release(struct ms_function *function);
/* Whether it is a function or a method called @name, in a file whose path ends in @file. */
bool ms_function_is(const struct ms_function *function, const char *name, const char *file);

#define MS_CODE_FINGERPRINT_SPANS 4

struct ms_seen_callee {
    uint64_t code;
    unsigned credit; /* how many more of its returned frames to believe */
};

struct ms_code {
    uint64_t last_sample;
    uint64_t epoch;       /* the epoch in which it was last verified, or 0 */
    unsigned checks_left; /* comparisons to pass during stops before it counts as steady */
    struct ms_function *function;
    uint64_t address;
    int first_line;
    int64_t size; /* of the bytecode, in bytes; 0 where frames store a position, not a pointer */
    int64_t first_traceable; /* a frame before this offset has not started */

    uint8_t *line_table; /* decoded into @lines, and freed, on first use */
    size_t line_table_size;
    ms_line_index lines;

    /* For moving_stack.c, which fills both on first need. */
    uint64_t slot_count;
    MS_VEC(struct ms_seen_callee) callees;

    int32_t copy_number; /* the thread-local bytecode seen last */
    uint64_t copy_address;

    struct ms_span fingerprint_spans[MS_CODE_FINGERPRINT_SPANS];
    size_t fingerprint_span_count;
    uint8_t *fingerprint; /* the contents of those spans, concatenated */
    size_t fingerprint_size;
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
    bool type_names_may_be_missing; /* type names may be unreadable, as in a core without its
                                       binaries */
    uint64_t sample;
    uint64_t epoch;
    bool may_move;
    bool epoch_is_unreliable; /* the counter disagreed with a code object's version */
    MS_VEC(struct ms_trusted_code) by_depth; /* the code of recent stacks, verified in this epoch */
    MS_VEC(struct ms_code *) unconfirmed;
    MS_VEC(struct ms_span) spans;
    MS_VEC(uint8_t) scratch;
};

/*
 * Starts a sample, and may free the entries returned for earlier ones. @epoch stays the same only
 * while no code object can have replaced another; 0 if unknown. If the thread @may_move, its frames
 * can be dead ones, so their code is not marked as verified for the epoch.
 */
void ms_code_cache_begin_sample(struct ms_code_cache *cache, uint64_t epoch, bool may_move);
/* Returns the epoch of a process whose only interpreter is at @interpreter, or 0 if unknown. */
uint64_t ms_code_epoch(struct ms_objects objects, uint64_t interpreter);
/* Finds or loads the code object at @address. Call this while the thread is stopped. */
int ms_code_cache_get(struct ms_code_cache *cache, struct ms_objects objects, uint64_t address,
                      struct ms_code **ret, struct ms_error *err);
/* Lets later stacks with @code at @depth skip the hash lookup, until the epoch changes. */
void ms_code_cache_remember(struct ms_code_cache *cache, size_t depth, struct ms_code *code);

static inline struct ms_code *ms_code_cache_recall(const struct ms_code_cache *cache, size_t depth,
                                                   uint64_t address)
{
    return depth < cache->by_depth.count && cache->by_depth.items[depth].address == address
               ? cache->by_depth.items[depth].code
               : NULL;
}

/*
 * Compares the fingerprints of the sample's steady entries; the thread may have resumed. Fails with
 * MS_ERR_TORN if one of the objects was replaced.
 */
int ms_code_cache_confirm(struct ms_code_cache *cache, struct ms_reader *reader,
                          struct ms_error *err);
void ms_code_cache_free(struct ms_code_cache *cache);

/* The line of the instruction at byte @offset, or 0 if it has none. */
int ms_code_line(struct ms_code *code, const struct ms_layout *layout, int64_t offset);
