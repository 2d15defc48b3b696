#include "memspy/analysis/peak.h"

#include "memspy/base/alloc.h"

bool ms_pages_raise_size(const struct ms_profile *profile, enum ms_page_kind kind)
{
    return kind != MS_PAGES_COPIED || profile->size_table.histories.count > 1;
}

static uint64_t bytes_at_peak(const struct ms_profile *profile, const struct ms_page_row *row)
{
    return ms_pages_raise_size(profile, row->kind) ? ms_page_row_at_peak(row, &profile->size_table)
                                                   : 0;
}

void ms_peak_compute(const struct ms_profile *profile, struct ms_peak *ret)
{
    ret->size = ms_size_table_peak(&profile->size_table);
    double total = 0;
    double coarse = 0;
    ms_vec_each(row, &profile->page_table.rows) {
        total += (double)bytes_at_peak(profile, row);
        coarse += row->kind == MS_PAGES_COARSE ? (double)bytes_at_peak(profile, row) : 0;
    }
    ret->is_coarse = coarse > total / 2;
    /* Samples are estimates, and their sum can pass the whole. */
    double share = total > (double)ret->size.bytes ? (double)ret->size.bytes / total : 1;
    ms_vec_each(row, &profile->page_table.rows) {
        uint64_t bytes = (uint64_t)((double)bytes_at_peak(profile, row) * share);
        if (bytes)
            ms_tallies_add(&ret->raised, (struct ms_tally){.thread = row->thread,
                                                           .stack = ms_stack_without_allocator(
                                                               profile, row->stack),
                                                           .weight = bytes});
    }
    ms_lines_sum(profile, &ret->raised, &ret->lines);
}

void ms_peak_free(struct ms_peak *peak)
{
    ms_tallies_free(&peak->raised);
    ms_vec_free(&peak->lines);
}
