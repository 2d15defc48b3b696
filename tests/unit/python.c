#include <string.h>

#include "interpreter.h"
#include "memspy/python/stack.h"
#include "memspy/python/version.h"
#include "suites.h"

static struct memory *memory;
static struct ms_layout layout;

static struct ms_objects build_thread(void)
{
    memory = fresh_memory();
    layout = build_interpreter(memory, 11).layout;
    return (struct ms_objects){&memory->reader, &layout};
}

/* The number of frames, or -1 for a torn chain. */
static int walk(struct ms_objects objects)
{
    struct ms_python_stack stack = {0};
    struct ms_record state;
    struct ms_error err = {0};
    ck_assert_int_eq(ms_record_read(objects.reader, STATE, layout.state_cframe, &state, &err), 0);
    int result =
        ms_python_stack_walk(&stack, objects, STATE, &state, &err) ?: (int)stack.frames.count;
    if (result < 0)
        ck_assert_int_eq(err.kind, MS_ERR_TORN);
    if (result == 2)
        ck_assert(stack.frames.items[0].anchor == INNER_CFRAME &&
                  stack.frames.items[1].anchor == OUTER_CFRAME);
    ms_python_stack_free(&stack);
    return result;
}

START_TEST(torn_chains_are_noticed)
{
    ck_assert_int_eq(walk(build_thread()), 2);
    const uint64_t damage[][2] = {
        {INNER_FRAME + layout.frame_previous, INNER_FRAME},
        {INNER_FRAME + layout.frame_previous, 0},
        {INNER_FRAME + layout.frame_previous, 0xdead0000},
        {INNER_FRAME + layout.frame_is_entry, 0},
        {INNER_CFRAME + layout.cframe_previous, INNER_CFRAME},
        {INNER_CFRAME + layout.cframe_previous, 0},
        {INNER_CFRAME + layout.cframe_previous, STATE + layout.state_root_cframe},
        {OUTER_CFRAME + layout.cframe_previous, INNER_CFRAME},
    };
    for (size_t i = 0; i < MS_COUNT(damage); i++) {
        struct ms_objects objects = build_thread();
        poke(memory, damage[i][0], damage[i][1]);
        ck_assert_msg(walk(objects) == -1, "damage %zu went unnoticed", i);
    }
}
END_TEST

/* From 3.13 there are no cframes, and the state names the newest frame. */
START_TEST(an_entry_frame_that_is_not_filled_in_is_noticed)
{
    const uint64_t none = AT(0x4800), none_type = AT(0x4900);
    const uint64_t inner = INNER_CFRAME + SHIM_OFFSET, outer = OUTER_CFRAME + SHIM_OFFSET;
    const struct {
        uint64_t code, previous;
        int frames;
    } cases[] = {{none, OUTER_FRAME, 4},  {none, 0, 2},  {0, 0, -1}, {NAME, 0, -1},
                 {NAME, OUTER_FRAME, -1}, {0, outer, -1}};
    memory = fresh_memory();
    layout = build_interpreter(memory, 12).layout;
    layout.state_frame = layout.state_cframe;
    layout.state_cframe = layout.cframe_frame = MS_ABSENT;
    struct ms_objects objects = {&memory->reader, &layout};
    poke(memory, STATE + layout.state_frame, INNER_FRAME);
    poke(memory, none + layout.object_type, none_type);
    poke(memory, none_type + layout.type_basic_size, 16);
    poke(memory, outer + layout.frame_code, none);
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        struct ms_python_stack stack = {0};
        struct ms_record state;
        struct ms_error err;
        poke(memory, inner + layout.frame_code, cases[i].code);
        poke(memory, inner + layout.frame_previous, cases[i].previous);
        ck_assert_int_eq(ms_record_read(objects.reader, STATE, layout.state_frame, &state, &err),
                         0);
        int result = ms_python_stack_walk(&stack, objects, STATE, &state, &err);
        ck_assert_int_eq(result ?: (int)stack.frames.count, cases[i].frames);
        ms_python_stack_free(&stack);
    }
}
END_TEST

/* The name that a sample would report, or NULL if it would be taken again. */
static const char *sample_name(struct ms_code_cache *cache, struct ms_objects objects,
                               uint64_t epoch)
{
    struct ms_code *code;
    struct ms_error err;
    ms_code_cache_begin_sample(cache, epoch, false);
    if (ms_code_cache_get(cache, objects, CODE, &code, &err) < 0 ||
        ms_code_cache_confirm(cache, objects.reader, &err) < 0)
        return NULL;
    return code->function->name;
}

START_TEST(a_reused_code_address_never_gives_the_old_name)
{
    struct ms_objects objects = build_thread();
    struct ms_code_cache cache = {0};
    for (int i = 0; i < 100; i++)
        ck_assert_pstr_eq(sample_name(&cache, objects, 0), "f");

    /* Every pointer stays the same, as it does when a loop compiles and frees. */
    poke(memory, NAME + layout.str_ascii_data, 'g');
    ck_assert_ptr_null(sample_name(&cache, objects, 0));
    ck_assert_pstr_eq(sample_name(&cache, objects, 0), "g");
    poke(memory, NAME + layout.str_ascii_data, 'h');
    ck_assert_pstr_eq(sample_name(&cache, objects, 0), "h");

    poke(memory, CODE + layout.object_type, STR_TYPE);
    poke(memory, CODE + layout.code_first_line, 99);
    ck_assert_ptr_null(sample_name(&cache, objects, 0));
    ms_code_cache_free(&cache);
}
END_TEST

START_TEST(code_is_not_read_again_within_an_epoch)
{
    struct ms_objects objects = build_thread();
    struct ms_code_cache cache = {0};
    for (int i = 0; i < 2; i++)
        ck_assert_pstr_eq(sample_name(&cache, objects, 1), "f");
    memory->reads = 0;
    ck_assert_pstr_eq(sample_name(&cache, objects, 1), "f");
    ck_assert_uint_eq(memory->reads, 0);

    poke(memory, NAME + layout.str_ascii_data, 'g');
    ck_assert_pstr_eq(sample_name(&cache, objects, 2), "g");
    ms_code_cache_free(&cache);
}
END_TEST

static void assert_lines(enum ms_line_format format, const char *table, size_t size,
                         const int (*expected)[2])
{
    ms_line_index index = {0};
    ms_lines_decode(format, (const uint8_t *)table, size, 10, &index);
    for (; (*expected)[0] >= 0; expected++)
        ck_assert_int_eq(ms_lines_find(&index, (uint64_t)(*expected)[0]), (*expected)[1]);
    ms_vec_free(&index);
}

START_TEST(line_tables_are_decoded)
{
    assert_lines(MS_LINES_STEPS, "\x00\x01\x04\x7f\x00\x03\x06\xfe", 8,
                 (const int[][2]){{0, 11}, {2, 11}, {4, 141}, {10, 139}, {900, 139}, {-1, 0}});
    assert_lines(MS_LINES_RANGES, "\x04\x01\x02\x80\x00\x7f\x02\x01", 8,
                 (const int[][2]){{2, 11}, {4, 0}, {6, 139}, {8, 0}, {-1, 0}});
    assert_lines(MS_LINES_LOCATIONS, "\x80\x00\xd9\x01\x02\xf8\xe8\x48\x03\xe8\x05", 11,
                 (const int[][2]){{0, 10}, {4, 11}, {6, 0}, {8, 111}, {10, 109}, {12, 0}, {-1, 0}});
}
END_TEST

START_TEST(versions_are_read_from_text)
{
    static const char *const cases[][2] = {
        {"x 3.9.18 (main, Jan 1) \n[GCC 12]", "3.9.18"},
        {"3.10.0rc1+ (default) [GCC]", "3.10.0rc1"},
        {"3.8.20 | packaged by someone | (default) [GCC]", "3.8.20"},
        {"2.7.18 (default) \n[GCC]", "2.7.18"},
        {"libfoo 3.2.1 is here", NULL},
    };
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        struct ms_version version;
        bool found = ms_version_in_data(cases[i][0], strlen(cases[i][0]), &version);
        ck_assert_pstr_eq(found ? version.text : NULL, cases[i][1]);
    }
}
END_TEST

/* A dict that is resized during a read leaves a freed table, whose count can be any number. */
START_TEST(a_table_of_keys_that_cpython_cannot_have_made_is_not_walked)
{
    for (unsigned minor = 10; minor <= 11; minor++) {
        memory = fresh_memory();
        layout = build_interpreter(memory, minor).layout;
        struct ms_objects objects = {&memory->reader, &layout};
        ck_assert_uint_eq(ms_dict_get(objects, GLOBALS, "f"), CODE);
        poke(memory, KEYS + layout.keys_entry_count, 200);
        ck_assert_uint_eq(ms_dict_get(objects, GLOBALS, "f"), 0);
    }
    /* The size now allows that count, but the indexes are too few for it. */
    poke_bytes(memory, KEYS + layout.keys_log2_size, "\x14", 1);
    ck_assert_uint_eq(ms_dict_get((struct ms_objects){&memory->reader, &layout}, GLOBALS, "f"), 0);
}
END_TEST

Suite *python_suite(void)
{
    return SUITE_OF("python", torn_chains_are_noticed,
                    an_entry_frame_that_is_not_filled_in_is_noticed,
                    a_reused_code_address_never_gives_the_old_name, line_tables_are_decoded,
                    code_is_not_read_again_within_an_epoch, versions_are_read_from_text,
                    a_table_of_keys_that_cpython_cannot_have_made_is_not_walked);
}
