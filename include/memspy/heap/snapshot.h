/* All that is known about a heap at one moment. Reports and snapshots are made from this alone. */
#pragma once

#include <sys/types.h>

#include "memspy/base/intern.h"
#include "memspy/base/vec.h"

struct ms_type_total {
    const char *name;
    uint64_t count;
    uint64_t bytes;
};

/* The shortest chain from a root to some objects: that of its parent, and one more step. */
struct ms_chain {
    uint32_t parent;  /* an earlier one. The first is empty, and is the parent of the roots */
    const char *step; /* "app.cache", ".ORDERS", "[*]", " → handle() → rows" */
    const char *type; /* of the objects at its end */
    uint64_t count;
    uint64_t bytes;     /* of those objects alone */
    bool is_inner_part; /* of its parent, as a __dict__ is; named only at the end of a chain */
    bool repeats;       /* it also stands for longer chains that come round to the same step */
};

/* The objects at the end of one chain that have the same holder in turn. */
struct ms_retainer {
    uint32_t parent; /* an earlier one. The first is the whole heap */
    uint32_t chain;
    uint64_t count;
    uint64_t bytes; /* with all that is reached only through them */
};

enum ms_suspect_kind {
    MS_SUSPECT_CYCLE,
    MS_SUSPECT_REFERENCE,
    MS_SUSPECT_KIND_COUNT,
};

enum ms_confidence {
    MS_CONFIDENCE_LOW, /* healthy programs have as many; not reported unless they grow */
    MS_CONFIDENCE_MEDIUM,
    MS_CONFIDENCE_HIGH,
    MS_CONFIDENCE_COUNT,
};

struct ms_suspect_function {
    const char *name;
    const char *file;
    uint64_t count;
};

struct ms_suspect {
    enum ms_suspect_kind kind;
    enum ms_confidence confidence;
    const char *type;
    const char *cycle; /* one of the cycles, or NULL */
    uint64_t count;
    uint64_t bytes;
    MS_VEC(struct ms_suspect_function) functions; /* of frames, the most frequent first */
};

/* Each part's key, in .mheap files and in JSON output, and its member. */
/* clang-format off */
#define MS_RESIDENT_PARTS(X) \
    X("total", total) \
    X("python_objects", python_objects) \
    X("allocator_free", allocator_free) \
    X("native_heap", native_heap) \
    X("files", files) \
    X("other", other) \
    X("python_allocator_free", python_allocator_free) \
    X("malloc_free", malloc_free) \
    X("stacks", stacks) \
    X("shared_memory", shared_memory)
/* clang-format on */

/* In bytes. The five after the total add up to it, and the rest are parts of those. */
struct ms_resident {
#define MS_DECLARE_PART(key, member) uint64_t member;
    MS_RESIDENT_PARTS(MS_DECLARE_PART)
#undef MS_DECLARE_PART
};

/* Its text is interned, and has been through ms_escape. A zeroed one is empty. */
struct ms_heap_snapshot {
    struct ms_strings strings;
    pid_t pid;
    const char *command;
    const char *python_version;
    const char *host;
    uint64_t date;

    uint64_t pause;
    uint64_t stopped_threads;
    uint64_t copied; /* bytes */
    uint64_t copy_time;
    uint64_t analysis_time;
    bool is_approximate; /* the process may have changed while it was copied */
    bool is_partial;     /* some of it could not be read or judged */
    bool has_strings;
    bool was_searched_for_leaks;
    MS_VEC(const char *) notes;

    uint64_t objects;
    struct ms_resident resident;
    MS_VEC(struct ms_type_total) types; /* largest first */
    MS_VEC(struct ms_chain) chains;
    MS_VEC(struct ms_retainer) retainers;
    MS_VEC(struct ms_suspect) suspects;
};

/* The census's own copy of @text, made safe to show. */
const char *ms_heap_snapshot_text(struct ms_heap_snapshot *snapshot, const char *text);
/* The same, and frees @text. */
const char *ms_heap_snapshot_keep(struct ms_heap_snapshot *snapshot, char *text);
void ms_heap_snapshot_note(struct ms_heap_snapshot *snapshot, const char *text);
void ms_heap_snapshot_free(struct ms_heap_snapshot *snapshot);

/* The steps of @chain after those of @from, or all of them if it is no ancestor. To be freed. */
char *ms_chain_text(const struct ms_heap_snapshot *snapshot, uint32_t chain, uint32_t from);
/* The nearest one before @chain that is no inner part. */
uint32_t ms_chain_owner(const struct ms_heap_snapshot *snapshot, uint32_t chain);

const char *ms_suspect_kind_name(enum ms_suspect_kind kind);
const char *ms_confidence_name(enum ms_confidence confidence);
