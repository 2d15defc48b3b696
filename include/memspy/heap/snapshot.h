/*
 * The result of the heap analysis: all that is known about a heap at one moment. Reports,
 * comparisons and .mheap files are made from this alone.
 */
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
    uint32_t parent;  /* a lower index. Chain 0 is empty, and is the parent of the roots */
    const char *step; /* "app.cache", ".ORDERS", "[*]", " → handle() → rows" */
    const char *type; /* of the objects at its end */
    uint64_t count;
    uint64_t bytes;     /* of those objects alone, with their native blocks */
    bool is_inner_part; /* part of its parent, like a __dict__; shown only as the last step */
    bool repeats;       /* it also stands for longer chains that repeat the same step */
    bool is_guessed;    /* one of its steps is a pointer that may be stale */
};

/*
 * A node of the dominator tree, merged by chain: the objects at the end of one chain that have the
 * same parent retainer.
 */
struct ms_retainer {
    uint32_t parent; /* a lower index. Retainer 0 is the whole heap */
    uint32_t chain;
    uint64_t count;
    uint64_t bytes;     /* retained size: includes all that is reached only through them */
    uint64_t native;    /* the part of that in native blocks */
    uint64_t estimated; /* the part of @native that rests on a doubtful pointer or size */
};

enum ms_suspect_kind {
    MS_SUSPECT_CYCLE,
    MS_SUSPECT_REFERENCE,
    MS_SUSPECT_BLOCK, /* native blocks that nothing leads to; its "type" is their size */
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

/*
 * Resident memory, in bytes. The five members after the total add up to it, and the rest are parts
 * of those five.
 */
struct ms_resident {
#define MS_DECLARE_PART(key, member) uint64_t member;
    MS_RESIDENT_PARTS(MS_DECLARE_PART)
#undef MS_DECLARE_PART
};

/* Sets the total, and the free space of all allocators, from the other parts. */
void ms_resident_add_up(struct ms_resident *parts);

/* The values are stored in .mheap files. */
enum ms_arena_kind {
    MS_ARENA_PYTHON,
    MS_ARENA_MAIN, /* glibc's, like the next */
    MS_ARENA_THREAD,
    MS_ARENA_JEMALLOC,
    MS_ARENA_MIMALLOC,
    MS_ARENA_MUSL,
    MS_ARENA_KIND_COUNT,
};

/* One of glibc's arenas, or all those of another allocator. Sizes are in resident bytes. */
struct ms_arena {
    enum ms_arena_kind kind;
    uint64_t count; /* 0 if it is not known */
    uint64_t bytes;
    uint64_t free;
};

struct ms_member_holder {
    const char *path;
    const char *type;
    uint64_t count;
    uint64_t bytes;
};

/* One of the processes that a snapshot of several was merged from. */
struct ms_member_process {
    pid_t pid;
    const char *command;
    uint64_t objects;
    uint64_t resident;
    uint64_t shared;
    uint64_t pause;
    bool is_approximate;
    bool is_partial;
    MS_VEC(struct ms_member_holder) holders; /* the largest, in order */
};

/* A list, a dict, a set or the like, which is the longest at the end of its chain. */
struct ms_container {
    uint64_t address;
    uint64_t type; /* an address too */
    uint64_t length_address;
    uint64_t length;
    uint64_t limit; /* on its length, as of a deque or an lru_cache; 0 if there is none */
    uint32_t chain;
};

/* Its strings are the target's own bytes. */
struct ms_line_of_code {
    const char *file;
    const char *function;
    int line;
};

/* All other strings in a snapshot are interned, and escaped by ms_escape. A zeroed one is empty. */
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
    /* These two are known only if @proportional is not 0. */
    struct ms_resident shared;          /* of each part, what another process maps too */
    uint64_t proportional;              /* the kernel's Pss */
    MS_VEC(struct ms_arena) arenas;     /* those with the most free space first */
    MS_VEC(struct ms_type_total) types; /* largest first */
    MS_VEC(struct ms_chain) chains;
    MS_VEC(struct ms_retainer) retainers;
    MS_VEC(struct ms_suspect) suspects;
    MS_VEC(struct ms_member_process) processes; /* empty for a snapshot of one process */

    /* These two are listed only on request, and are never stored. */
    MS_VEC(struct ms_container) containers;
    MS_VEC(struct ms_line_of_code) code_lines;
};

/* Returns the snapshot's own copy of @text, escaped for display. */
const char *ms_heap_snapshot_text(struct ms_heap_snapshot *snapshot, const char *text);
/* Like ms_heap_snapshot_text, and frees @text. */
const char *ms_heap_snapshot_keep(struct ms_heap_snapshot *snapshot, char *text);
void ms_heap_snapshot_note(struct ms_heap_snapshot *snapshot, const char *text);
/* Puts the types and the arenas in order. */
void ms_heap_snapshot_sort(struct ms_heap_snapshot *snapshot);
void ms_heap_snapshot_free(struct ms_heap_snapshot *snapshot);

/*
 * Returns the steps of @chain after those of @from, or all of them if @from is not its ancestor.
 * The caller frees the text.
 */
char *ms_chain_text(const struct ms_heap_snapshot *snapshot, uint32_t chain, uint32_t from);
/* Returns the nearest ancestor of @chain that is not an inner part. */
uint32_t ms_chain_owner(const struct ms_heap_snapshot *snapshot, uint32_t chain);

const char *ms_suspect_kind_name(enum ms_suspect_kind kind);
const char *ms_confidence_name(enum ms_confidence confidence);
/* The confidence in a leak of @count things that hold @bytes, going by their size. */
enum ms_confidence ms_confidence_by_bytes(uint64_t count, uint64_t bytes);
