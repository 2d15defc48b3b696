#include "memspy/heap/object_table.h"

#include "memspy/base/alloc.h"

uint64_t ms_size_of(const struct ms_object_table *table, uint32_t object)
{
    return table->sizes[object] == UINT32_MAX ? ms_map_find(&table->large_sizes, object)->number
                                              : table->sizes[object];
}

void ms_size_add(struct ms_object_table *table, uint32_t object, uint64_t bytes)
{
    uint64_t size = ms_size_of(table, object) + bytes;
    table->sizes[object] = (uint32_t)MS_MIN(size, UINT32_MAX);
    if (size >= UINT32_MAX)
        ms_map_put(&table->large_sizes, object)->number = size;
}

void ms_object_table_forget_places(struct ms_object_table *table)
{
    ms_allocations_free(&table->allocations);
    ms_space_free(table->addresses);
    ms_space_free(table->type_numbers);
    ms_space_free(table->unexplained);
    ms_space_free(table->guesses);
    ms_space_free(table->marks);
    ms_space_free(table->is_object);
    ms_space_free(table->objects_before);
    ms_map_free(&table->adopted);
    ms_vec_free(&table->annexes);
}

void ms_object_table_free(struct ms_object_table *table)
{
    ms_object_table_forget_places(table);
    ms_space_free(table->sizes);
    ms_map_free(&table->large_sizes);
    ms_heap_types_free(&table->types);
}
