/* The tables in which native addresses are looked up. */
#include "memspy/native/address_ranges.h"
#include "memspy/native/symbol_table.h"
#include "suites.h"

START_TEST(a_symbol_is_the_same_before_and_after_its_table_is_sorted)
{
    const struct ms_symbol symbols[] = {{{300, 310}, "last", true},
                                        {{100, 200}, "__read", true},
                                        {{120, 130}, "inner", false},
                                        {{100, 200}, "read", true}};
    const struct {
        uint64_t address;
        const char *name;
    } cases[] = {{99, NULL},    {100, "read"}, {125, "inner"},
                 {130, "read"}, {200, NULL},   {309, "last"}};
    struct ms_symbol_table table = {0};
    for (size_t i = 0; i < MS_COUNT(symbols); i++)
        ms_vec_push(&table.all, symbols[i]);
    for (size_t i = 0; i < 1000; i++) {
        const char *name = ms_symbol_table_find(&table, cases[i % MS_COUNT(cases)].address);
        ck_assert_pstr_eq(name, cases[i % MS_COUNT(cases)].name);
    }
    ck_assert_str_eq(ms_vec_last(&table.all)->name, "last");
    ms_vec_free(&table.all);
}
END_TEST

START_TEST(address_ranges_are_searched_within_their_table)
{
    /* Each unit has a length, a version, its offset, a size of addresses, and then its ranges. */
    const uint64_t words[] = {28 | UINT64_C(2) << 32,
                              8 << 16,
                              0,
                              500,
                              28 | UINT64_C(2) << 32 | UINT64_C(77) << 48,
                              8 << 16,
                              100,
                              50};
    for (size_t size = 0; size <= sizeof(words); size++) {
        ms_autofree uint8_t *bytes = memcpy(ms_alloc(size), words, size);
        struct ms_bytes table = {bytes, size};
        uint64_t unit = 0;
        ck_assert(ms_address_ranges_find(table, 149, &unit) == (size == sizeof(words)));
        ck_assert_uint_eq(unit, size == sizeof(words) ? 77 : 0);
        ck_assert(!ms_address_ranges_find(table, 150, &unit));
    }
}
END_TEST

Suite *names_suite(void)
{
    return SUITE_OF("names", a_symbol_is_the_same_before_and_after_its_table_is_sorted,
                    address_ranges_are_searched_within_their_table);
}
