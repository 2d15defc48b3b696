/*
 * The objects in a heap copy, numbered, with what each stage of the analysis learns about them.
 * Shared by most of heap/.
 */
#pragma once

#include "memspy/alloc/allocations.h"
#include "memspy/heap/heap_input.h"
#include "memspy/heap/types.h"

#define MS_NO_OBJECT UINT32_MAX

enum ms_mark {
    MS_MARK_IMMORTAL = 1, /* or static; its reference count means nothing */
    /* Its reference counting is deferred, so its count means nothing either. */
    MS_MARK_DEFERRED = 2,
    MS_MARK_VOID = 4,     /* it turned out to be part of another object */
    MS_MARK_BROKEN = 8,   /* its storage is inconsistent, and is not followed */
    MS_MARK_ANNEXES = 16, /* it owns at least one struct ms_annex */
    MS_MARK_ROOTED = 32,  /* something outside the objects holds it */
    /* non-object memory points at it, though its count is already explained */
    MS_MARK_POINTED_AT = 64,
    MS_MARK_SETTLED = 1 << 7, /* known references explain its count, so guessed ones are ignored */
    /* More fields of C types point at it than its count allows, so some of them are stale. */
    MS_MARK_CONTESTED_FIELDS = 1 << 8,
    MS_MARK_IN_BLOCK = 1 << 9,          /* words in native blocks explain some of its count */
    MS_MARK_CONTESTED_BLOCKS = 1 << 10, /* like MS_MARK_CONTESTED_FIELDS, for those words */
    MS_MARK_POINTS_AT_BLOCK = 1 << 11,  /* a field of it may point at native memory */
    MS_MARK_POINTED_BACK_AT = 1 << 12, /* by a block that it points at, perhaps with no reference */
    MS_MARK_FROZEN = 1 << 13,          /* by gc.freeze() */
    MS_MARK_TASK = 1 << 14,            /* an asyncio task that is not done */
};

/* A native block that an unreached object leads to, and that points at objects in turn. */
struct ms_annex {
    uint64_t owner; /* first, for searching */
    struct ms_range range;
};

#define MS_GROUP_SLOTS 32

/* The bits and the count are side by side, so that finding an object misses the cache only once. */
struct ms_object_group {
    uint32_t is_object; /* a bit for each word */
    uint32_t objects_before : 31;
    uint32_t has_adopted : 1;
};

struct ms_object_table {
    struct ms_heap_input *input;
    const struct ms_copy *copy;
    const struct ms_layout *layout;
    struct ms_allocations allocations;
    struct ms_heap_types types;

    size_t count;
    size_t room;
    uint64_t *addresses;
    uint32_t *type_numbers;
    uint32_t *sizes;      /* with the storage that it owns */
    int32_t *unexplained; /* its reference count, less the references found */
    uint8_t *guesses;     /* how many references found were guesses, up to UINT8_MAX */
    uint16_t *marks;
    struct ms_map large_sizes; /* by object, where 32 bits are too few */
    MS_VEC(struct ms_annex) annexes;
    /* The set of page boundaries that C data points at, in memory of no known allocator. */
    struct ms_map region_starts;

    /*
     * Maps addresses to objects. Objects found in blocks are numbered in address order, so a bitmap
     * and running counts give the number. The others are in @adopted.
     */
    struct ms_object_group *groups; /* one for each MS_GROUP_SLOTS words of the copy */
    struct ms_map adopted;

    uint64_t references;           /* between objects */
    struct ms_residence in_malloc; /* objects and their storage, outside Python's allocator */
    struct ms_residence elsewhere; /* like @in_malloc, but outside any known allocator */
    uint64_t unclaimed_table;      /* bytes of references to follow outside known blocks */
    struct ms_type_total attribute_values;
    size_t broken;
    size_t voided;         /* how often MS_MARK_VOID has been set while measuring */
    uint64_t link_balance; /* a checksum of the GC links of the objects in blocks */
};

/* Frees the per-object arrays, except the sizes. */
void ms_object_table_forget_places(struct ms_object_table *table);
void ms_object_table_free(struct ms_object_table *table);

static inline uint32_t ms_object_at(const struct ms_object_table *table, uint64_t address)
{
    size_t slot = ms_copy_slot(table->copy, address);
    if (address % sizeof(uint64_t) || slot < MS_PAGE_WORDS)
        return MS_NO_OBJECT;
    struct ms_object_group group = table->groups[slot / MS_GROUP_SLOTS];
    uint32_t bit = UINT32_C(1) << slot % MS_GROUP_SLOTS;
    if (group.is_object & bit)
        return group.objects_before + ms_count_bits(group.is_object & (bit - 1));
    const struct ms_map_entry *entry =
        group.has_adopted ? ms_map_find(&table->adopted, address) : NULL;
    return entry ? (uint32_t)entry->number : MS_NO_OBJECT;
}

/* Like ms_object_at, but returns MS_NO_OBJECT for an object marked MS_MARK_VOID. */
static inline uint32_t ms_live_object_at(const struct ms_object_table *table, uint64_t address)
{
    uint32_t object = ms_object_at(table, address);
    return object == MS_NO_OBJECT || table->marks[object] & MS_MARK_VOID ? MS_NO_OBJECT : object;
}

static inline struct ms_heap_type *ms_type_of(const struct ms_object_table *table, uint32_t object)
{
    return table->types.all.items[table->type_numbers[object]];
}

static inline uint64_t ms_size_of(const struct ms_object_table *table, uint32_t object)
{
    return table->sizes[object] == UINT32_MAX ? ms_map_find(&table->large_sizes, object)->number
                                              : table->sizes[object];
}

void ms_size_add(struct ms_object_table *table, uint32_t object, uint64_t bytes);
/* Notes that C data has the pointer @address, which is not an object's. */
void ms_object_table_note_pointer(struct ms_object_table *table, uint64_t address);

/* Whether many objects, or their storage, are in an allocator that memspy cannot read. */
bool ms_has_unknown_allocator(const struct ms_object_table *table);
