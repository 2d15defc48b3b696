#include "memspy/profile/alloc_table.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

/*
 * The time that a row covers at first. It doubles, at most COARSENESS_MAX times, whenever there are
 * more than ROWS_MAX rows beyond a few for each site. That bounds the memory.
 */
#define SLICE_MIN (50 * MS_MILLISECOND)
#define COARSENESS_MAX 32
#define ROWS_MAX 200000
/* At this many readings of one process, they are thinned to about half. */
#define LEVEL_READINGS_MAX 1024

void ms_sample_sums_add(struct ms_sample_sums *sum, const struct ms_sample_sums *more)
{
    sum->bytes += more->bytes;
    sum->extrapolated_bytes += more->extrapolated_bytes;
    sum->high_rate_bytes += more->high_rate_bytes;
    sum->gain += more->gain;
    sum->variance += more->variance;
    sum->line_probe_gain += more->line_probe_gain;
    sum->line_probe_variance += more->line_probe_variance;
    sum->samples += more->samples;
    sum->survivors += more->survivors;
    sum->found_free += more->found_free;
}

static uint32_t find_site(struct ms_alloc_table *alloc_table, uint32_t process,
                          const struct ms_block_event *event)
{
    const struct ms_block_facts *facts = &event->facts;
    struct ms_map_entry *entry = ms_map_put(
        &alloc_table->sites_by_key, ms_hash_pair((uint64_t)process << 32 | event->stack,
                                                 (uint64_t)facts->variant << 8 | facts->bucket));
    if (!entry->number) {
        ms_vec_push(
            &alloc_table->sites,
            (struct ms_alloc_table_site){process, event->stack, facts->bucket, facts->variant, 0});
        entry->number = alloc_table->sites.count;
    }
    return (uint32_t)entry->number - 1;
}

static void add_row(struct ms_alloc_table *alloc_table, struct ms_alloc_table_row row)
{
    struct ms_map_entry *entry = ms_map_put(
        &alloc_table->rows_by_key, ms_hash_pair((uint64_t)row.site << 32 | row.thread,
                                                row.date / (SLICE_MIN << alloc_table->coarseness)));
    if (entry->number) {
        ms_sample_sums_add(&alloc_table->rows.items[entry->number - 1].sums, &row.sums);
        return;
    }
    ms_vec_push(&alloc_table->rows, row);
    entry->number = alloc_table->rows.count;
}

static void coarsen(struct ms_alloc_table *alloc_table)
{
    size_t count = alloc_table->rows.count;
    alloc_table->coarseness++;
    alloc_table->rows.count = 0;
    ms_map_clear(&alloc_table->rows_by_key);
    for (size_t i = 0; i < count; i++)
        add_row(alloc_table, alloc_table->rows.items[i]);
}

static void note_fate(struct ms_alloc_table *alloc_table, uint32_t index,
                      const struct ms_block_facts *facts)
{
    struct ms_alloc_table_site *site = &alloc_table->sites.items[index];
    if (!site->lives) {
        ms_vec_push(&alloc_table->lives, (struct ms_life_table){0});
        site->lives = (uint32_t)alloc_table->lives.count;
    }
    struct ms_life_table *table = &alloc_table->lives.items[site->lives - 1];
    if (facts->change == MS_BLOCK_FREED)
        table->freed[ms_band_of(facts->age)]++;
    else
        table->outlived[ms_band_of(facts->age - 1)]++;
}

static struct ms_sample_sums sums_of(const struct ms_block_facts *facts)
{
    if (facts->change == MS_BLOCK_FREED)
        return (struct ms_sample_sums){.survivors = -1};
    if (facts->change == MS_BLOCK_FOUND_FREE)
        return (struct ms_sample_sums){.found_free = 1};
    double bytes = (double)facts->bytes;
    double gain = (double)facts->gain;
    double unseen = (double)(facts->bytes - MS_MIN(facts->size, facts->bytes));
    double variance = unseen ? gain * gain * unseen / bytes : 0;
    struct ms_sample_sums sums = {.line_probe_gain = gain, .line_probe_variance = variance};
    if (!(facts->flags & MS_BLOCK_BY_LINE))
        sums = (struct ms_sample_sums){.bytes = bytes,
                                       .extrapolated_bytes = unseen,
                                       .high_rate_bytes =
                                           facts->flags & MS_BLOCK_HIGH_RATE ? bytes : 0,
                                       .gain = gain,
                                       .variance = variance};
    sums.samples = 1;
    sums.survivors = facts->flags & MS_BLOCK_WATCHED ? 1 : 0;
    return sums;
}

void ms_alloc_table_add_block(struct ms_alloc_table *alloc_table, uint32_t process,
                              const struct ms_block_event *event, uint64_t since)
{
    const struct ms_block_facts *facts = &event->facts;
    bool is_fate = facts->change == MS_BLOCK_FREED || facts->change == MS_BLOCK_OUTLIVED;
    if (!is_fate && event->date < since)
        return;
    uint32_t site = find_site(alloc_table, process, event);
    if (is_fate)
        note_fate(alloc_table, site, facts);
    if (facts->change == MS_BLOCK_OUTLIVED || event->date < since)
        return;
    add_row(alloc_table, (struct ms_alloc_table_row){.date = event->date,
                                                     .site = site,
                                                     .thread = event->thread,
                                                     .sums = sums_of(facts)});
    while (alloc_table->rows.count > ROWS_MAX + 4 * alloc_table->sites.count &&
           alloc_table->coarseness < COARSENESS_MAX)
        coarsen(alloc_table);
}

/* Appends a reading. It replaces the last one if that came too soon after the one before it. */
static void add_spaced(struct ms_history *history, struct ms_level_reading level_reading)
{
    ms_level_readings *level_readings = &history->level_readings;
    if (level_readings->count >= 2 &&
        ms_vec_last(level_readings)->date - ms_vec_last(level_readings)[-1].date < history->spacing)
        level_readings->count--;
    ms_vec_push(level_readings, level_reading);
}

void ms_alloc_table_add_level_reading(struct ms_alloc_table *alloc_table,
                                      const struct ms_level_reading *level_reading)
{
    ms_vec_lengthen(&alloc_table->histories, (size_t)level_reading->process + 1);
    struct ms_history *history = &alloc_table->histories.items[level_reading->process];
    size_t count = history->level_readings.count;
    if (count && level_reading->date <= ms_vec_last(&history->level_readings)->date)
        return;
    if (count >= LEVEL_READINGS_MAX) {
        history->spacing = (level_reading->date - history->level_readings.items[0].date) /
                               (LEVEL_READINGS_MAX / 2) +
                           1;
        history->level_readings.count = 0;
        for (size_t i = 0; i < count; i++)
            add_spaced(history, history->level_readings.items[i]);
    }
    add_spaced(history, *level_reading);
    alloc_table->level_reading_count += history->level_readings.count - count;
}

void ms_alloc_table_restart(struct ms_alloc_table *alloc_table)
{
    ms_vec_each(history, &alloc_table->histories)
        ms_vec_free(&history->level_readings);
    alloc_table->histories.count = alloc_table->rows.count = alloc_table->level_reading_count =
        alloc_table->coarseness = 0;
    ms_map_clear(&alloc_table->rows_by_key);
}

void ms_alloc_table_free(struct ms_alloc_table *alloc_table)
{
    ms_alloc_table_restart(alloc_table);
    ms_vec_free(&alloc_table->sites);
    ms_vec_free(&alloc_table->lives);
    ms_vec_free(&alloc_table->rows);
    ms_vec_free(&alloc_table->histories);
    ms_map_free(&alloc_table->sites_by_key);
    ms_map_free(&alloc_table->rows_by_key);
}
