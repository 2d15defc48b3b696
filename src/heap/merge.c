#include "memspy/heap/merge.h"

#include "memspy/base/alloc.h"
#include "memspy/base/map.h"

struct merging {
    struct ms_heap_snapshot *whole;
    const struct ms_heap_snapshot *one;
};

/* The text is escaped already. Interning it makes equal texts equal pointers. */
static const char *adopt(const struct merging *merging, const char *text)
{
    return text ? ms_intern(&merging->whole->strings, text) : NULL;
}

static void merge_types(const struct merging *merging)
{
    struct ms_heap_snapshot *whole = merging->whole;
    struct ms_map places = {0};
    for (size_t i = 0; i < whole->types.count; i++)
        ms_map_put(&places, (uintptr_t)whole->types.items[i].name)->number = i + 1;
    ms_vec_each(type, &merging->one->types) {
        const char *name = adopt(merging, type->name);
        struct ms_map_entry *entry = ms_map_put(&places, (uintptr_t)name);
        if (!entry->number) {
            ms_vec_push(&whole->types, (struct ms_type_total){name});
            entry->number = whole->types.count;
        }
        whole->types.items[entry->number - 1].count += type->count;
        whole->types.items[entry->number - 1].bytes += type->bytes;
    }
    ms_map_free(&places);
    ms_heap_snapshot_sort(whole);
}

static uint64_t key_of(const struct ms_chain *chain)
{
    uint64_t place = (uint64_t)chain->parent << 2 | chain->is_inner_part << 1 | chain->is_guessed;
    return ms_hash_pair(ms_hash_pair(place, (uintptr_t)chain->step), (uintptr_t)chain->type);
}

/* Sets @numbers to the index in the whole of each chain. */
static void merge_chains(const struct merging *merging, uint32_t *numbers)
{
    struct ms_heap_snapshot *whole = merging->whole;
    struct ms_map places = {0};
    for (size_t i = 0; i < whole->chains.count; i++)
        ms_map_put(&places, i ? key_of(&whole->chains.items[i]) : 0)->number = i + 1;
    for (size_t i = 0; i < merging->one->chains.count; i++) {
        struct ms_chain chain = merging->one->chains.items[i];
        chain.parent = numbers[chain.parent];
        chain.step = adopt(merging, chain.step);
        chain.type = adopt(merging, chain.type);
        struct ms_map_entry *entry = ms_map_put(&places, i ? key_of(&chain) : 0);
        if (entry->number) {
            struct ms_chain *known = &whole->chains.items[entry->number - 1];
            known->count += chain.count;
            known->bytes += chain.bytes;
            known->repeats |= chain.repeats;
        } else {
            ms_vec_push(&whole->chains, chain);
            entry->number = whole->chains.count;
        }
        numbers[i] = (uint32_t)entry->number - 1;
    }
    ms_map_free(&places);
}

/* A holder that is one object in each process stays one, so that it is listed as in each. */
static void merge_retainers(const struct merging *merging, const uint32_t *chain_numbers)
{
    struct ms_heap_snapshot *whole = merging->whole;
    ms_autofree uint32_t *numbers = ms_alloc(merging->one->retainers.count * sizeof(*numbers));
    struct ms_map places = {0};
    ms_vec_lengthen(&whole->retainers, 1);
    for (size_t i = 1; i < whole->retainers.count; i++) {
        const struct ms_retainer *retainer = &whole->retainers.items[i];
        ms_map_put(&places, (uint64_t)retainer->parent << 32 | retainer->chain)->number = i;
    }
    for (size_t i = 0; i < merging->one->retainers.count; i++) {
        const struct ms_retainer *retainer = &merging->one->retainers.items[i];
        struct ms_retainer empty = {numbers[retainer->parent], chain_numbers[retainer->chain]};
        struct ms_map_entry *entry =
            ms_map_put(&places, (uint64_t)empty.parent << 32 | empty.chain);
        if (i && !entry->number) {
            entry->number = whole->retainers.count;
            ms_vec_push(&whole->retainers, empty);
        }
        numbers[i] = i ? (uint32_t)entry->number : 0;
        struct ms_retainer *sum = &whole->retainers.items[numbers[i]];
        sum->count = sum->count <= 1 && retainer->count <= 1 ? sum->count | retainer->count
                                                             : sum->count + retainer->count;
        sum->bytes += retainer->bytes;
        sum->native += retainer->native;
        sum->estimated += retainer->estimated;
    }
    ms_map_free(&places);
}

static struct ms_suspect *suspect_like(const struct merging *merging,
                                       const struct ms_suspect *suspect)
{
    const char *type = adopt(merging, suspect->type);
    ms_vec_each(known, &merging->whole->suspects) {
        if (known->kind == suspect->kind && known->type == type)
            return known;
    }
    ms_vec_push(&merging->whole->suspects,
                (struct ms_suspect){
                    .kind = suspect->kind, .type = type, .cycle = adopt(merging, suspect->cycle)});
    return ms_vec_last(&merging->whole->suspects);
}

static void merge_function(const struct merging *merging, struct ms_suspect *sum,
                           struct ms_suspect_function function)
{
    function.name = adopt(merging, function.name);
    function.file = adopt(merging, function.file);
    ms_vec_each(known, &sum->functions) {
        if (known->name == function.name && known->file == function.file) {
            known->count += function.count;
            return;
        }
    }
    ms_vec_push(&sum->functions, function);
}

/* The confidence is the highest of any process: what each loses as it starts is no leak in sum. */
static void merge_suspects(const struct merging *merging)
{
    ms_vec_each(suspect, &merging->one->suspects) {
        struct ms_suspect *sum = suspect_like(merging, suspect);
        sum->confidence = MS_MAX(sum->confidence, suspect->confidence);
        sum->count += suspect->count;
        sum->bytes += suspect->bytes;
        ms_vec_each(function, &suspect->functions)
            merge_function(merging, sum, *function);
    }
}

/* Adds the private part of each, and the process's share of the shared part by the kernel's Pss. */
static void merge_resident(struct ms_heap_snapshot *whole, const struct ms_heap_snapshot *one)
{
    uint64_t private = one->resident.total - one->shared.total;
    double share = one->proportional && one->shared.total
                       ? (double)(one->proportional - MS_MIN(one->proportional, private)) /
                             (double)one->shared.total
                       : 1;
    share = MS_MIN(share, 1);
#define ADD_PART(key, member)                                               \
    whole->shared.member += (uint64_t)(share * (double)one->shared.member); \
    whole->resident.member += one->resident.member - one->shared.member +   \
                              (uint64_t)(share * (double)one->shared.member);
    MS_RESIDENT_PARTS(ADD_PART)
#undef ADD_PART
    ms_resident_add_up(&whole->resident);
    ms_resident_add_up(&whole->shared);
    whole->proportional = one->proportional ? whole->resident.total : 0;
}

void ms_heap_snapshot_merge(struct ms_heap_snapshot *whole, const struct ms_heap_snapshot *one)
{
    struct merging merging = {whole, one};
    if (!whole->chains.count) {
        whole->python_version = adopt(&merging, one->python_version);
        whole->host = adopt(&merging, one->host);
        whole->date = one->date;
        whole->has_strings = one->has_strings;
        whole->was_searched_for_leaks = true;
    }
    whole->pause = MS_MAX(whole->pause, one->pause);
    whole->stopped_threads += one->stopped_threads;
    whole->copied += one->copied;
    whole->copy_time += one->copy_time;
    whole->analysis_time += one->analysis_time;
    whole->is_approximate |= one->is_approximate;
    whole->is_partial |= one->is_partial;
    whole->was_searched_for_leaks &= one->was_searched_for_leaks;
    whole->objects += one->objects;
    ms_vec_each(note, &one->notes)
        ms_vec_push(&whole->notes,
                    ms_heap_snapshot_keep(whole, ms_format("Process %d: %s", one->pid, *note)));
    ms_vec_each(arena, &one->arenas)
        ms_vec_push(&whole->arenas, *arena);

    ms_autofree uint32_t *chain_numbers = ms_alloc(one->chains.count * sizeof(*chain_numbers));
    merge_resident(whole, one);
    merge_chains(&merging, chain_numbers);
    merge_retainers(&merging, chain_numbers);
    merge_suspects(&merging);
    merge_types(&merging);
}
