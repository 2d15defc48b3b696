#include "memspy/profile/ledger.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

#define SLICE_MIN (50 * MS_MILLISECOND)
#define COARSENESS_MAX 32
#define ROWS_MAX 200000
#define BALANCES_MAX 1024

void ms_sample_sums_add(struct ms_sample_sums *sum, const struct ms_sample_sums *more)
{
    sum->bytes += more->bytes;
    sum->unseen_bytes += more->unseen_bytes;
    sum->high_rate_bytes += more->high_rate_bytes;
    sum->gain += more->gain;
    sum->variance += more->variance;
    sum->line_probe_gain += more->line_probe_gain;
    sum->line_probe_variance += more->line_probe_variance;
    sum->samples += more->samples;
    sum->survivors += more->survivors;
    sum->found_free += more->found_free;
}

static uint32_t find_site(struct ms_ledger *ledger, uint32_t process,
                          const struct ms_block_event *event)
{
    const struct ms_block_facts *facts = &event->facts;
    struct ms_map_entry *entry = ms_map_put(
        &ledger->sites_by_key, ms_hash_pair((uint64_t)process << 32 | event->stack,
                                            (uint64_t)facts->variant << 8 | facts->bucket));
    if (!entry->number) {
        ms_vec_push(&ledger->sites, (struct ms_ledger_site){process, event->stack, facts->bucket,
                                                            facts->variant, 0});
        entry->number = ledger->sites.count;
    }
    return (uint32_t)entry->number - 1;
}

static void add_row(struct ms_ledger *ledger, struct ms_ledger_row row)
{
    struct ms_map_entry *entry = ms_map_put(
        &ledger->rows_by_key, ms_hash_pair((uint64_t)row.site << 32 | row.thread,
                                           row.date / (SLICE_MIN << ledger->coarseness)));
    if (entry->number) {
        ms_sample_sums_add(&ledger->rows.items[entry->number - 1].sums, &row.sums);
        return;
    }
    ms_vec_push(&ledger->rows, row);
    entry->number = ledger->rows.count;
}

static void coarsen(struct ms_ledger *ledger)
{
    size_t count = ledger->rows.count;
    ledger->coarseness++;
    ledger->rows.count = 0;
    ms_map_clear(&ledger->rows_by_key);
    for (size_t i = 0; i < count; i++)
        add_row(ledger, ledger->rows.items[i]);
}

static void note_fate(struct ms_ledger *ledger, uint32_t index, const struct ms_block_facts *facts)
{
    struct ms_ledger_site *site = &ledger->sites.items[index];
    if (!site->lives) {
        ms_vec_push(&ledger->lives, (struct ms_life_table){0});
        site->lives = (uint32_t)ledger->lives.count;
    }
    struct ms_life_table *table = &ledger->lives.items[site->lives - 1];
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
                                       .unseen_bytes = unseen,
                                       .high_rate_bytes =
                                           facts->flags & MS_BLOCK_HIGH_RATE ? bytes : 0,
                                       .gain = gain,
                                       .variance = variance};
    sums.samples = 1;
    sums.survivors = facts->flags & MS_BLOCK_WATCHED ? 1 : 0;
    return sums;
}

void ms_ledger_add_block(struct ms_ledger *ledger, uint32_t process,
                         const struct ms_block_event *event, uint64_t since)
{
    const struct ms_block_facts *facts = &event->facts;
    bool is_fate = facts->change == MS_BLOCK_FREED || facts->change == MS_BLOCK_OUTLIVED;
    if (!is_fate && event->date < since)
        return;
    uint32_t site = find_site(ledger, process, event);
    if (is_fate)
        note_fate(ledger, site, facts);
    if (facts->change == MS_BLOCK_OUTLIVED || event->date < since)
        return;
    add_row(ledger, (struct ms_ledger_row){event->date, site, event->thread, sums_of(facts)});
    while (ledger->rows.count > ROWS_MAX + 4 * ledger->sites.count &&
           ledger->coarseness < COARSENESS_MAX)
        coarsen(ledger);
}

/* The newest is always kept, until the next comes. */
static void add_spaced(struct ms_history *history, struct ms_balance balance)
{
    ms_balances *balances = &history->balances;
    if (balances->count >= 2 &&
        ms_vec_last(balances)->date - ms_vec_last(balances)[-1].date < history->spacing)
        balances->count--;
    ms_vec_push(balances, balance);
}

void ms_ledger_add_balance(struct ms_ledger *ledger, const struct ms_balance *balance)
{
    ms_vec_lengthen(&ledger->histories, (size_t)balance->process + 1);
    struct ms_history *history = &ledger->histories.items[balance->process];
    size_t count = history->balances.count;
    if (count && balance->date <= ms_vec_last(&history->balances)->date)
        return;
    if (count >= BALANCES_MAX) {
        history->spacing =
            (balance->date - history->balances.items[0].date) / (BALANCES_MAX / 2) + 1;
        history->balances.count = 0;
        for (size_t i = 0; i < count; i++)
            add_spaced(history, history->balances.items[i]);
    }
    add_spaced(history, *balance);
    ledger->balance_count += history->balances.count - count;
}

void ms_ledger_restart(struct ms_ledger *ledger)
{
    ms_vec_each(history, &ledger->histories)
        ms_vec_free(&history->balances);
    ledger->histories.count = ledger->rows.count = ledger->balance_count = ledger->coarseness = 0;
    ms_map_clear(&ledger->rows_by_key);
}

void ms_ledger_free(struct ms_ledger *ledger)
{
    ms_ledger_restart(ledger);
    ms_vec_free(&ledger->sites);
    ms_vec_free(&ledger->lives);
    ms_vec_free(&ledger->rows);
    ms_vec_free(&ledger->histories);
    ms_map_free(&ledger->sites_by_key);
    ms_map_free(&ledger->rows_by_key);
}
