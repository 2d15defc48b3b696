/* The sums behind the peak and the account, on sizes whose truth is known exactly. */
#include "memspy/profile/page_table.h"
#include "memspy/sample/sharing.h"
#include "suites.h"

#define MIB (UINT64_C(1) << 20)

static void add_size(struct ms_size_table *table, uint64_t seconds, uint32_t process, uint64_t size,
                     uint64_t overlap)
{
    ms_size_table_add(table, (struct ms_resident_size){.date = seconds * MS_SECOND,
                                                       .bytes = size * MIB,
                                                       .process = process,
                                                       .details.overlap = overlap * MIB});
}

START_TEST(sizes_of_one_date_count_together)
{
    struct ms_size_table table = {0};
    add_size(&table, 1, 0, 100, 0);
    add_size(&table, 2, 1, 100, 100);
    add_size(&table, 3, 1, 100, 50);
    add_size(&table, 3, 0, 100, 50);
    add_size(&table, 4, 1, 130, 50);
    add_size(&table, 5, 1, 0, 0);
    ck_assert_uint_eq(ms_size_table_peak(&table).bytes, 130 * MIB);
    ck_assert_uint_eq(ms_size_table_peak(&table).date, 4 * MS_SECOND);
    ck_assert_uint_eq(ms_size_table_end_of(&table, 1), 5 * MS_SECOND);
    ms_size_table_free(&table);
}
END_TEST

/* Stack 1 makes a spike at 10 s, stack 2 churns all the time, and stack 3 keeps what it takes. */
START_TEST(a_long_recording_keeps_its_peak_in_little_memory)
{
    struct ms_size_table sizes = {0};
    struct ms_page_table pages = {0};
    for (uint64_t second = 1; second < 100000; second++) {
        uint64_t date = second * MS_SECOND;
        struct ms_page_change change = {.date = date, .since = date, .stack = 2, .bytes = MIB};
        add_size(&sizes, second, 0, second == 10 ? 900 : 100 + second % 7, 0);
        ms_page_table_add(&pages, &sizes, 0, &change);
        change = (struct ms_page_change){
            .date = date + 1, .since = date, .stack = 2, .bytes = -(int64_t)MIB};
        ms_page_table_add(&pages, &sizes, 0, &change);
        change = (struct ms_page_change){.date = date, .since = 10 * MS_SECOND, .stack = 1};
        change.bytes = (second == 10 ? 800 : -800) * (int64_t)MIB;
        if (second == 10 || second == 11)
            ms_page_table_add(&pages, &sizes, 0, &change);
        change = (struct ms_page_change){.date = date, .since = date, .stack = 3, .bytes = MIB};
        if (second % 1000 == 5)
            ms_page_table_add(&pages, &sizes, 0, &change);
    }
    uint64_t at_peak[4] = {0};
    uint64_t at_end[4] = {0};
    ms_vec_each(row, &pages.rows) {
        at_peak[row->stack] += ms_page_row_at_peak(row, &sizes) / MIB;
        at_end[row->stack] += ms_page_row_at_end(row, MS_NEVER) / MIB;
    }
    ck_assert_mem_eq(at_peak, ((uint64_t[]){0, 800, 1, 1}), sizeof(at_peak));
    ck_assert_mem_eq(at_end, ((uint64_t[]){0, 0, 0, 100}), sizeof(at_end));
    ck_assert_uint_lt(pages.rows.count, 5000);
    ck_assert_uint_lt(sizes.count, 1000);
    ms_page_table_free(&pages);
    ms_size_table_free(&sizes);
}
END_TEST

static uint64_t copied_after(struct ms_sharing *sharing, uint64_t shared, uint64_t own,
                             uint64_t faulted)
{
    ms_sharing_add(sharing, (struct ms_sharing_reading){.resident = (shared + own) * MIB,
                                                        .shared_dirty = shared * MIB,
                                                        .private_dirty = own * MIB,
                                                        .faults = faulted * MIB / 4096});
    return sharing->copied / MIB;
}

START_TEST(only_the_process_that_faults_has_copied)
{
    struct ms_sharing worker = {0};
    struct ms_sharing master = {0};
    ck_assert_uint_eq(copied_after(&worker, 100, 0, 0), 0);
    ck_assert_uint_eq(copied_after(&worker, 70, 30, 30), 30);
    ck_assert_uint_eq(copied_after(&worker, 70, 50, 50), 30);
    ck_assert_uint_eq(copied_after(&worker, 120, 0, 50), 0);
    ck_assert_uint_eq(copied_after(&master, 100, 0, 0), 0);
    ck_assert_uint_eq(copied_after(&master, 70, 30, 0), 0);
}
END_TEST

Suite *sizes_suite(void)
{
    return SUITE_OF("sizes", sizes_of_one_date_count_together,
                    a_long_recording_keeps_its_peak_in_little_memory,
                    only_the_process_that_faults_has_copied);
}
