#include "memspy/heap/object_table.h"

#include "memspy/base/alloc.h"

/* This many bytes of objects outside the known allocators suggest that another is in use. */
#define UNKNOWN_ALLOCATOR_BYTES ((uint64_t)512 << 10)

void ms_size_add(struct ms_object_table *table, uint32_t object, uint64_t bytes)
{
    uint64_t size = ms_size_of(table, object) + bytes;
    table->sizes[object] = (uint32_t)MS_MIN(size, UINT32_MAX);
    if (size >= UINT32_MAX)
        ms_map_put(&table->large_sizes, object)->number = size;
}

void ms_object_table_note_pointer(struct ms_object_table *table, uint64_t address)
{
    if (address % MS_PAGE_SIZE == 0 && ms_copy_has(table->copy, address) &&
        ms_page_use(&table->allocations, address) == MS_USE_UNKNOWN)
        ms_map_put(&table->region_starts, address);
}

void ms_object_table_forget_places(struct ms_object_table *table)
{
    ms_allocations_free(&table->allocations);
    ms_space_free(table->addresses);
    ms_space_free(table->type_numbers);
    ms_space_free(table->unexplained);
    ms_space_free(table->guesses);
    ms_space_free(table->marks);
    ms_space_free(table->groups);
    ms_map_free(&table->adopted);
    ms_vec_free(&table->annexes);
    ms_map_free(&table->region_starts);
}

void ms_object_table_free(struct ms_object_table *table)
{
    ms_object_table_forget_places(table);
    ms_space_free(table->sizes);
    ms_map_free(&table->large_sizes);
    ms_heap_types_free(&table->types);
}

bool ms_has_unknown_allocator(const struct ms_object_table *table)
{
    return table->elsewhere.all >= UNKNOWN_ALLOCATOR_BYTES + table->allocations.unread_bytes;
}
