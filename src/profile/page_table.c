#include "memspy/profile/page_table.h"

#include "memspy/base/alloc.h"

/* The table is swept when it has this many rows beyond twice those that the last sweep kept. */
#define SWEEP_ROWS_MIN 4096
/* A cap on a row's bytes, so that sums of rows cannot overflow. */
#define ROW_BYTES_MAX (UINT64_C(1) << 40)

uint64_t ms_page_row_at_peak(const struct ms_page_row *row, const struct ms_size_table *sizes)
{
    uint64_t date = ms_size_table_peak(sizes).date;
    uint64_t ended_at = ms_size_table_end_of(sizes, row->process);
    /* A peak that is later than the row's last change has all that was left. */
    return ended_at && ended_at <= date ? 0 : row->peak_date == date ? row->at_peak : row->bytes;
}

uint64_t ms_page_row_at_end(const struct ms_page_row *row, uint64_t date)
{
    return row->since > date ? 0 : row->released_at > date ? row->before_release : row->bytes;
}

static struct ms_page_row *find_row(struct ms_page_table *table, struct ms_page_row model,
                                    uint64_t since)
{
    uint64_t key = ms_hash_pair((uint64_t)model.thread << 32 | model.stack,
                                since / MS_MICROSECOND << 2 | model.kind);
    struct ms_map_entry *entry = ms_map_put(&table->rows_by_key, key);
    if (!entry->number) {
        model.bytes = model.before_release = model.at_peak = 0;
        ms_vec_push(&table->rows, model);
        entry->number = table->rows.count;
    }
    return &table->rows.items[entry->number - 1];
}

/* Forgets the samples that have gone, and merges those of processes that ended long before @date.
 */
static void sweep(struct ms_page_table *table, const struct ms_size_table *sizes, uint64_t date)
{
    struct ms_page_table old = *table;
    *table = (struct ms_page_table){0};
    ms_vec_each(row, &old.rows) {
        uint64_t ended_at = ms_size_table_end_of(sizes, row->process);
        bool is_over = ended_at && ended_at + MS_SHUTDOWN_TIME < date;
        bool is_recent = row->released_at + MS_SHUTDOWN_TIME >= (is_over ? ended_at : date);
        row->at_peak = ms_page_row_at_peak(row, sizes);
        row->peak_date = ms_size_table_peak(sizes).date;
        if (!row->bytes && !row->at_peak && !is_recent)
            continue;
        struct ms_page_row *kept = find_row(table, *row, is_over ? is_recent : row->since);
        kept->bytes += row->bytes;
        kept->before_release += row->released_at ? row->before_release : row->bytes;
        kept->at_peak += row->at_peak;
    }
    table->kept = table->rows.count;
    ms_page_table_free(&old);
}

static uint64_t changed(uint64_t bytes, int64_t change)
{
    return change < 0 ? bytes - MS_MIN(bytes, -(uint64_t)change)
                      : MS_MIN(bytes + (uint64_t)change, ROW_BYTES_MAX);
}

void ms_page_table_add(struct ms_page_table *table, const struct ms_size_table *sizes,
                       uint32_t process, const struct ms_page_change *change)
{
    if (table->rows.count >= 2 * table->kept + SWEEP_ROWS_MIN)
        sweep(table, sizes, change->date);
    struct ms_page_row *row = find_row(table,
                                       (struct ms_page_row){.since = change->since,
                                                            .process = process,
                                                            .thread = change->thread,
                                                            .stack = change->stack,
                                                            .kind = change->kind},
                                       change->since);
    uint64_t peak_date = ms_size_table_peak(sizes).date;
    row->at_peak = row->peak_date == peak_date ? row->at_peak : row->bytes;
    row->peak_date = peak_date;
    if (change->date <= peak_date)
        row->at_peak = changed(row->at_peak, change->bytes);
    if (change->bytes < 0 && change->date > row->released_at + MS_SHUTDOWN_TIME) {
        row->released_at = change->date;
        row->before_release = row->bytes;
    }
    row->bytes = changed(row->bytes, change->bytes);
}

void ms_page_table_free(struct ms_page_table *table)
{
    ms_vec_free(&table->rows);
    ms_map_free(&table->rows_by_key);
    table->kept = 0;
}
