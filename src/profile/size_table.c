#include "memspy/profile/size_table.h"

#include "memspy/base/alloc.h"

/* At this many sizes in one history, they are thinned to about half. */
#define SIZES_MAX 512

/* Appends a size. It replaces the last one if that came too soon after the one before it. */
static void add_spaced(struct ms_size_history *history, struct ms_resident_size size)
{
    const struct ms_resident_size *last =
        history->sizes.count ? ms_vec_last(&history->sizes) : NULL;
    if (last && (last->date == size.date ||
                 (history->sizes.count >= 2 && last->date - last[-1].date < history->spacing)))
        history->sizes.count--;
    ms_vec_push(&history->sizes, size);
}

static void add_to_history(struct ms_size_history *history, struct ms_resident_size size)
{
    size_t count = history->sizes.count;
    if (count >= SIZES_MAX) {
        history->spacing = (size.date - history->sizes.items[0].date) / (SIZES_MAX / 2) + 1;
        history->sizes.count = 0;
        for (size_t i = 0; i < count; i++)
            add_spaced(history, history->sizes.items[i]);
    }
    add_spaced(history, size);
}

static struct ms_resident_size latest(const struct ms_size_history *history)
{
    return history->sizes.count && !history->ended_at ? *ms_vec_last(&history->sizes)
                                                      : (struct ms_resident_size){0};
}

void ms_size_table_add(struct ms_size_table *table, struct ms_resident_size size)
{
    ms_vec_lengthen(&table->histories, (size_t)size.process + 1);
    struct ms_size_history *history = &table->histories.items[size.process];
    struct ms_resident_size sum = latest(&table->sums);
    struct ms_resident_size before = latest(history);
    if (!size.bytes && !before.bytes)
        return;
    size.date = MS_MAX(size.date, sum.date);
    if (size.date > sum.date)
        table->earlier_peak = ms_size_table_peak(table);
    add_to_history(&table->sums,
                   (struct ms_resident_size){.date = size.date,
                                             .bytes = sum.bytes - ms_counted_size(&before) +
                                                      ms_counted_size(&size)});

    history->ended_at = size.bytes ? 0 : size.date;
    table->count -= history->sizes.count;
    if (size.bytes)
        add_to_history(history, size);
    table->count += history->sizes.count;
}

struct ms_peak_size ms_size_table_peak(const struct ms_size_table *table)
{
    struct ms_resident_size sum = latest(&table->sums);
    return sum.bytes > table->earlier_peak.bytes
               ? (struct ms_peak_size){.bytes = sum.bytes, .date = sum.date}
               : table->earlier_peak;
}

uint64_t ms_size_table_end_of(const struct ms_size_table *table, uint32_t process)
{
    return process < table->histories.count ? table->histories.items[process].ended_at : 0;
}

void ms_size_table_restart(struct ms_size_table *table, uint64_t date)
{
    struct ms_size_table old = *table;
    *table = (struct ms_size_table){0};
    ms_vec_each(history, &old.histories) {
        struct ms_resident_size size = latest(history);
        size.date = date;
        if (size.bytes)
            ms_size_table_add(table, size);
    }
    ms_size_table_free(&old);
}

void ms_size_table_free(struct ms_size_table *table)
{
    ms_vec_each(history, &table->histories)
        ms_vec_free(&history->sizes);
    ms_vec_free(&table->histories);
    ms_vec_free(&table->sums.sizes);
}
