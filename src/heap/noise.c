#include "memspy/heap/noise.h"

#include "memspy/heap/tables.h"

/* Instances to sample of each type. The counts must fit in a uint8_t. */
#define SAMPLES_MAX 240
/* A word is noisy if this many samples, and this fraction of them, hold an unmapped address. */
#define NON_ADDRESSES_MIN 3
#define NON_ADDRESS_SHARE 0.05
/* In objects: far enough ahead for a load from memory to end before its object is visited. */
#define PREFETCH_DISTANCE 32

struct tally {
    uint8_t samples;
    uint8_t non_addresses[MS_JUDGED_WORDS];
};

static uint32_t judged_end(const struct ms_heap_type *type)
{
    return type->shape == MS_SHAPE_TYPE ? 0 : MS_MIN(type->fields_end / 8, MS_JUDGED_WORDS);
}

static void add_sample(const struct ms_object_table *table, uint32_t object, struct tally *tally)
{
    const struct ms_heap_type *type = ms_type_of(table, object);
    tally->samples++;
    for (uint32_t word = type->fields_start / 8; word < judged_end(type); word++) {
        uint64_t value = ms_copy_word(table->copy, table->addresses[object] + word * 8);
        tally->non_addresses[word] += value && !ms_maps_find(&table->copy->maps, value);
    }
}

void ms_noise_find(struct ms_object_table *table)
{
    ms_autofree struct tally *tallies = ms_alloc(table->types.all.count * sizeof(*tallies));
    for (uint32_t object = 0; object < table->count; object++) {
        struct tally *tally = &tallies[table->type_numbers[object]];
        if (tally->samples < SAMPLES_MAX && !(table->marks[object] & MS_MARK_VOID))
            add_sample(table, object, tally);
    }
    ms_vec_each(each, &table->types.all) {
        struct ms_heap_type *type = *each;
        const struct tally *tally = &tallies[type->number];
        for (uint32_t word = 0; word < judged_end(type); word++) {
            bool is_named = type->field_steps && type->field_steps[word];
            if (!is_named && tally->non_addresses[word] >=
                                 MS_MAX(NON_ADDRESSES_MIN, NON_ADDRESS_SHARE * tally->samples))
                type->noisy_words |= UINT64_C(1) << word;
        }
    }
}

void ms_noise_visit(const struct ms_object_table *table, struct ms_ref_visitor *ref_visitor)
{
    for (uint32_t object = 0; object < table->count; object++) {
        if (object + PREFETCH_DISTANCE < table->count &&
            ms_type_of(table, object + PREFETCH_DISTANCE)->noisy_words)
            ms_prefetch_object(table, object + PREFETCH_DISTANCE);
        for (uint64_t words = ms_type_of(table, object)->noisy_words; words; words &= words - 1) {
            uint64_t place = table->addresses[object] + (uint64_t)__builtin_ctzll(words) * 8;
            ref_visitor->meet(ref_visitor, ms_copy_word(table->copy, place),
                              &(struct ms_step){.kind = MS_STEP_GUESSED});
        }
    }
}
