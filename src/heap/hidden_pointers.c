#include "memspy/heap/hidden_pointers.h"

#include "memspy/heap/storage.h"
#include "memspy/heap/tables.h"

#define WINDOW_SIZE ((size_t)256 << 10)
/* In objects: far enough ahead for a load from memory to end before its object is searched. */
#define PREFETCH_DISTANCE 64
/* C code may keep flags above a pointer's 48 bits. */
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

struct find {
    uint32_t node;
    uint32_t target;
};

struct search {
    struct ms_native_owners *owners;
    struct ms_object_table *table;
    bool seeks_blocks;
    struct ms_range sought; /* all of the sought addresses are in it */
    uint32_t nobody;        /* the node for a pointer in something that is unreached */
    uint8_t *window;
    /*
     * Numbers can be addresses in a program's heap, if that is low. They are told from pointers by
     * landing inside blocks more often than at their starts.
     */
    MS_VEC(struct find) low_finds;
    size_t low_misses;
};

static bool is_sought_object(const struct search *search, uint32_t object)
{
    return ms_is_unreached(search->owners->reach, object) && search->table->unexplained[object] > 0;
}

static void consider(struct search *search, uint64_t address, uint32_t node)
{
    struct ms_native_owners *owners = search->owners;
    if (!search->seeks_blocks) {
        uint32_t object = ms_object_at(search->table, address);
        if (object != MS_NO_OBJECT && is_sought_object(search, object))
            ms_vec_push(&owners->reach->guesses, (struct ms_late_reference){node, object});
        return;
    }
    uint32_t block = ms_native_block_at(&owners->blocks, address);
    if (block == MS_NO_BLOCK || owners->nodes[block])
        return;
    if (address % 16 || !ms_native_block_starts_at(&owners->blocks, block, address))
        search->low_misses += address <= UINT32_MAX;
    else if (address <= UINT32_MAX)
        ms_vec_push(&search->low_finds, (struct find){node, block});
    else
        ms_native_owners_suggest(owners, node, block);
}

static void judge_low_finds(struct search *search)
{
    for (size_t i = 0; search->low_finds.count >= search->low_misses && i < search->low_finds.count;
         i++)
        ms_native_owners_suggest(search->owners, search->low_finds.items[i].node,
                                 search->low_finds.items[i].target);
    search->low_finds.count = search->low_misses = 0;
}

static void search_window(struct search *search, const uint8_t *window, size_t size, uint32_t node)
{
    uint64_t start = search->sought.start;
    uint64_t span = search->sought.end - start;
    for (size_t offset = 0; offset + sizeof(uint64_t) <= size; offset++) {
        uint64_t word;
        memcpy(&word, window + offset, sizeof(word));
        uint64_t address = word & ADDRESS_MASK;
        /* Only an aligned word may have flags, or random data would often seem to point. */
        if (address - start < span &&
            (address == word || (offset % sizeof(word) == 0 && address > UINT32_MAX)))
            consider(search, address, node);
    }
}

/* Pages that were never written are skipped, since reading them from the target maps them. */
static void search_range(struct search *search, struct ms_range range, uint32_t node)
{
    const struct ms_copy *copy = search->table->copy;
    size_t slot = ms_copy_slot(copy, range.start);
    /* Most ranges are short, and can be searched where they are. */
    if (slot >= MS_PAGE_WORDS && range.start < range.end &&
        range.start / MS_PAGE_SIZE == (range.end - 1) / MS_PAGE_SIZE) {
        search_window(search, (const uint8_t *)&copy->words[slot] + range.start % sizeof(uint64_t),
                      range.end - range.start, node);
        return judge_low_finds(search);
    }
    for (uint64_t start = range.start; (start = ms_copy_next_written(copy, start)) < range.end;) {
        uint64_t end = start;
        while (end < range.end && end - start + MS_PAGE_SIZE <= WINDOW_SIZE &&
               ms_copy_next_written(copy, end) == end)
            end = MS_MIN((end | (MS_PAGE_SIZE - 1)) + 1, range.end);
        bool is_left_out = !ms_copy_has(copy, start) && !ms_copy_has(copy, end - 1) && copy->source;
        struct ms_reader *reader = is_left_out ? copy->source : search->table->types.objects.reader;
        struct ms_span span = {.address = start, .size = end - start, .into = search->window};
        search_window(search, search->window, reader->gather(reader, &span, 1), node);
        /* A pointer may lie across the end of the window. */
        bool goes_on = end < range.end && end - start > sizeof(uint64_t) &&
                       ms_copy_next_written(copy, end) == end;
        start = end - (goes_on ? sizeof(uint64_t) : 0);
    }
    judge_low_finds(search);
}

static uint32_t node_of(const struct search *search, uint32_t object)
{
    return search->owners->reach->nodes[object] ?: search->nobody;
}

static void search_ints(struct search *search)
{
    const struct ms_object_table *table = search->table;
    for (uint32_t object = 0; object < table->count; object++) {
        uint64_t value;
        if (ms_type_of(table, object)->shape == MS_SHAPE_INT &&
            ms_int_read(table->types.objects, table->addresses[object], &value) &&
            ms_range_holds(search->sought, value))
            consider(search, value, node_of(search, object));
    }
    judge_low_finds(search);
}

/* Built-in types have a few pointers that are not followed, such as to the wide form of a str. */
static void search_headers(struct search *search)
{
    const struct ms_object_table *table = search->table;
    for (uint32_t object = 0; object < table->count; object++) {
        const struct ms_heap_type *type = ms_type_of(table, object);
        uint64_t size =
            type->shape == MS_SHAPE_PLAIN ? 0 : MS_MIN(type->shape_size, ms_size_of(table, object));
        for (uint64_t offset = table->layout->object_size; offset + sizeof(uint64_t) <= size;
             offset += sizeof(uint64_t)) {
            uint64_t word = ms_copy_word(table->copy, table->addresses[object] + offset);
            if (ms_range_holds(search->sought, word))
                consider(search, word, node_of(search, object));
        }
        judge_low_finds(search);
    }
}

static void search_all(struct search *search)
{
    struct ms_native_owners *owners = search->owners;
    struct ms_object_table *table = search->table;
    search->nobody = ms_reach_root(
        owners->reach, ms_heap_snapshot_text(table->types.snapshot, MS_HELD_BY_NATIVE_MEMORY),
        "root");
    search->window = ms_alloc(WINDOW_SIZE);
    for (uint32_t object = 0; object < table->count; object++) {
        if (object + PREFETCH_DISTANCE < table->count &&
            ms_type_of(table, object + PREFETCH_DISTANCE)->shape == MS_SHAPE_BYTES)
            ms_prefetch_object(table, object + PREFETCH_DISTANCE);
        struct ms_range data = ms_storage_data(table, object);
        if (data.end - data.start >= sizeof(uint64_t))
            search_range(search, data, node_of(search, object));
    }
    for (uint32_t block = 0; block < owners->blocks.count; block++) {
        if (owners->nodes[block])
            search_range(search, owners->blocks.ranges[block], owners->nodes[block]);
    }
    if (search->seeks_blocks) {
        search_ints(search);
        search_headers(search);
    }
    free(search->window);
    ms_vec_free(&search->low_finds);
    ms_native_owners_spread(owners);
}

static void widen(struct ms_range *range, struct ms_range more)
{
    *range = (struct ms_range){MS_MIN(range->start ?: more.start, more.start),
                               MS_MAX(range->end, more.end)};
}

void ms_hidden_pointers_to_objects(struct ms_native_owners *owners)
{
    struct search search = {.owners = owners, .table = owners->reach->table};
    ms_unreached_each(object, owners->reach) {
        uint64_t address = search.table->addresses[object];
        if (is_sought_object(&search, object))
            widen(&search.sought, (struct ms_range){address, address + 1});
    }
    search_all(&search);
}

void ms_hidden_pointers_to_blocks(struct ms_native_owners *owners)
{
    struct search search = {.owners = owners, .table = owners->reach->table, .seeks_blocks = true};
    for (uint32_t block = 0; block < owners->blocks.count; block++) {
        if (!owners->nodes[block])
            widen(&search.sought, owners->blocks.ranges[block]);
    }
    search_all(&search);
}
