#include <stdlib.h>

#include "memspy/base/alloc.h"
#include "memspy/base/intern.h"
#include "memspy/base/text.h"
#include "suites.h"

START_TEST(map_agrees_with_an_array)
{
    enum {
        KEYS = 500
    };
    uint64_t expected[KEYS] = {0};
    struct ms_map map = {0};
    for (uint64_t step = 1; step <= 50000; step++) {
        uint64_t random = ms_hash_pair(step, 0);
        uint64_t key = random % KEYS;
        expected[key] = random >> 63 ? step : 0;
        if (expected[key])
            ms_map_put(&map, key << 12)->number = step;
        else
            ms_map_remove(&map, key << 12);
    }
    size_t count = 0;
    for (uint64_t key = 0; key < KEYS; key++) {
        const struct ms_map_entry *entry = ms_map_find(&map, key << 12);
        ck_assert_uint_eq(entry ? entry->number : 0, expected[key]);
        count += expected[key] != 0;
    }
    ck_assert_uint_eq(map.count, count);
    ms_map_free(&map);
}
END_TEST

START_TEST(equal_strings_share_a_pointer)
{
    struct ms_strings strings = {0};
    char copy[] = "name";
    ck_assert_ptr_eq(ms_intern(&strings, "name"), ms_intern(&strings, copy));
    ck_assert_str_eq(ms_intern(&strings, "names"), "names");
    ck_assert_ptr_null(ms_intern(&strings, NULL));
    ms_strings_free(&strings);
}
END_TEST

START_TEST(escaping_leaves_only_text)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x90\x8d", "caf\xc3\xa9 \xf0\x9f\x90\x8d"},
        {"a;b\n\033\177", "a\\x3bb\\x0a\\x1b\\x7f"},
        {"\xc2\x9b", "\\u009b"},
        {"\xc0\x9b", "\\xc0\\x9b"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
        {"\xe2\x82", "\\xe2\\x82"},
    };
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        ms_autofree char *escaped = ms_escape(cases[i][0], ";");
        ck_assert_str_eq(escaped, cases[i][1]);
    }
}
END_TEST

static int count_call(int *calls)
{
    return ++*calls;
}

START_TEST(the_least_and_the_most_evaluate_each_argument_once)
{
    int calls = 0;
    ck_assert_int_eq(MS_MIN(count_call(&calls), 5), 1);
    ck_assert_double_eq(MS_MAX(0.5, MS_MIN(count_call(&calls), 5)), 2);
    ck_assert_int_eq(calls, 2);
}
END_TEST

Suite *base_suite(void)
{
    return SUITE_OF("base", map_agrees_with_an_array, equal_strings_share_a_pointer,
                    escaping_leaves_only_text, the_least_and_the_most_evaluate_each_argument_once);
}
