#include "memspy/profile/tally.h"

void ms_tallies_add(struct ms_tallies *tallies, struct ms_tally tally)
{
    struct ms_map_entry *entry =
        ms_map_put(&tallies->by_key, (uint64_t)tally.thread << 32 | tally.stack);
    if (entry->number) {
        tallies->items[entry->number - 1].weight += tally.weight;
    } else {
        ms_vec_push(tallies, tally);
        entry->number = tallies->count;
    }
    tallies->weight += tally.weight;
}

uint64_t ms_tallies_find(const struct ms_tallies *tallies, uint32_t thread, uint32_t stack)
{
    const struct ms_map_entry *entry =
        ms_map_find(&tallies->by_key, (uint64_t)thread << 32 | stack);
    return entry ? tallies->items[entry->number - 1].weight : 0;
}

void ms_tallies_clear(struct ms_tallies *tallies)
{
    tallies->count = tallies->weight = 0;
    ms_map_clear(&tallies->by_key);
}

void ms_tallies_free(struct ms_tallies *tallies)
{
    free(tallies->items);
    ms_map_free(&tallies->by_key);
    *tallies = (struct ms_tallies){0};
}
