#include "memspy/heap/population.h"

#include "memspy/base/alloc.h"

uint64_t ms_size_of(const struct ms_population *population, uint32_t object)
{
    return population->sizes[object] == UINT32_MAX
               ? ms_map_find(&population->large_sizes, object)->number
               : population->sizes[object];
}

void ms_size_add(struct ms_population *population, uint32_t object, uint64_t bytes)
{
    uint64_t size = ms_size_of(population, object) + bytes;
    population->sizes[object] = (uint32_t)MS_MIN(size, UINT32_MAX);
    if (size >= UINT32_MAX)
        ms_map_put(&population->large_sizes, object)->number = size;
}

void ms_population_forget_places(struct ms_population *population)
{
    ms_allocations_free(&population->allocations);
    ms_space_free(population->addresses);
    ms_space_free(population->type_numbers);
    ms_space_free(population->unexplained);
    ms_space_free(population->guesses);
    ms_space_free(population->marks);
    ms_space_free(population->is_object);
    ms_space_free(population->objects_before);
    ms_map_free(&population->adopted);
    ms_vec_free(&population->annexes);
}

void ms_population_free(struct ms_population *population)
{
    ms_population_forget_places(population);
    ms_space_free(population->sizes);
    ms_map_free(&population->large_sizes);
    ms_heap_types_free(&population->types);
}
