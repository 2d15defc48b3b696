#include <libdeflate.h>

#include "memspy/base/text.h"
#include "memspy/daemon/fleet_profile.h"
#include "report/pprof.pb-c.h"
#include "suites.h"

#define SAMPLES_MAX 8000
#define BYTES_MAX (1 << 20)

/* What a daemon has gathered. */
struct source {
    struct ms_profile profile;
    struct ms_tallies allocated;
    struct ms_tallies held;
};

static uint32_t call(struct source *source, uint32_t caller, const char *function, int line)
{
    struct ms_frame frame = {.function = function, .file = "a.py", .line = line};
    return ms_stack_push(&source->profile.stacks, caller,
                         ms_profile_frame(&source->profile, frame));
}

/* Adds to the thread that is named after @number. */
static void allocate(struct source *source, unsigned number, uint32_t stack, uint64_t allocated,
                     uint64_t held)
{
    ms_autofree char *name = ms_format("Thread-%u (run)", number);
    uint32_t thread =
        ms_profile_thread(&source->profile, (struct ms_thread){.serial = number, .name = name});
    ms_tallies_add(&source->allocated, (struct ms_tally){thread, stack, allocated});
    ms_tallies_add(&source->held, (struct ms_tally){thread, stack, held});
}

static void free_source(struct source *source)
{
    ms_profile_free(&source->profile);
    ms_tallies_free(&source->allocated);
    ms_tallies_free(&source->held);
}

/* Returns the file that a push of @source would be, once its size and totals are checked. */
static MsPprof__Profile *pushed(struct source *source, bool by_thread)
{
    struct ms_fleet_profile fleet = {0};
    struct ms_thread_labels labels = {.are_wanted = by_thread};
    ms_buffer packed = {0};
    ms_fleet_profile_add(&fleet, &source->profile, &source->allocated, &source->held, &labels);
    ms_fleet_profile_write(&fleet, (struct ms_recording){.memory = true}, &packed);

    ms_autofree uint8_t *bytes = ms_alloc(BYTES_MAX);
    size_t size;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    ck_assert_int_eq(
        libdeflate_gzip_decompress(inflater, packed.items, packed.count, bytes, BYTES_MAX, &size),
        LIBDEFLATE_SUCCESS);
    MsPprof__Profile *file = ms_pprof__profile__unpack(NULL, size, bytes);
    int64_t sums[2] = {0};
    for (size_t i = 0; i < file->n_sample; i++) {
        sums[0] += file->sample[i]->value[0];
        sums[1] += file->sample[i]->value[1];
    }
    ck_assert_uint_le(file->n_sample, SAMPLES_MAX);
    ck_assert_int_eq(sums[0], source->allocated.weight);
    ck_assert_int_eq(sums[1], source->held.weight);
    libdeflate_free_decompressor(inflater);
    ms_vec_free(&packed);
    ms_map_free(&labels.given);
    ms_fleet_profile_free(&fleet);
    free_source(source);
    return file;
}

/* Returns the sum of the value at @index in the samples that end in @function. */
static int64_t ending_in(const MsPprof__Profile *file, const char *function, size_t index)
{
    int64_t sum = 0;
    for (size_t i = 0; i < file->n_sample; i++) {
        const MsPprof__Line *line = file->location[file->sample[i]->location_id[0] - 1]->line[0];
        if (strcmp(file->string_table[file->function[line->function_id - 1]->name], function) == 0)
            sum += file->sample[i]->value[index];
    }
    return sum;
}

START_TEST(threads_are_summed_and_zeros_left_out)
{
    struct source source = {0};
    uint32_t work = call(&source, MS_EMPTY_STACK, "work", 1);
    for (unsigned i = 0; i < 20000; i++) {
        allocate(&source, i, work, 3, 1);
        allocate(&source, i, call(&source, work, "ended", (int)i), 0, 0);
    }
    MsPprof__Profile *file = pushed(&source, false);
    ck_assert(file->n_sample == 1 && file->n_location == 1 && !file->sample[0]->n_label);
    ms_pprof__profile__free_unpacked(file, NULL);
}
END_TEST

START_TEST(numbered_threads_start_few_series)
{
    struct source source = {0};
    for (unsigned i = 0; i < 6000; i++)
        allocate(&source, i, call(&source, MS_EMPTY_STACK, "work", 1), 1, 0);
    MsPprof__Profile *file = pushed(&source, true);
    ck_assert_uint_eq(file->n_sample, 101);
    ck_assert_str_eq(file->string_table[file->sample[99]->label[0]->str], "Thread-99 (run)");
    ck_assert_str_eq(file->string_table[file->sample[100]->label[0]->str], "Thread-N (run)");
    ms_pprof__profile__free_unpacked(file, NULL);
}
END_TEST

START_TEST(the_lightest_stacks_are_cut_to_fit)
{
    static const struct {
        int stacks;
        int depth;
        unsigned threads;
    } shapes[] = {{40000, 1, 1}, {40000, 1, 7}, {6000, 400, 1}, {3000, 400, 150}};
    for (size_t i = 0; i < MS_COUNT(shapes); i++) {
        struct source source = {0};
        uint32_t trunk = MS_EMPTY_STACK;
        for (int line = 0; line < shapes[i].depth; line++)
            trunk = call(&source, trunk, "main", line);
        for (int line = 0; line < shapes[i].stacks; line++)
            allocate(&source, (unsigned)line % shapes[i].threads,
                     call(&source, call(&source, trunk, "view", line / 200), "light", line % 200),
                     1000, 0);
        /* The first is the lightest by what it allocates, and matters for what it holds. */
        allocate(&source, 0, call(&source, trunk, "leak", 1), 0, 10);
        allocate(&source, 0, call(&source, trunk, "heavy", 1), 1000000, 0);

        MsPprof__Profile *file = pushed(&source, shapes[i].threads > 1);
        ck_assert_int_eq(ending_in(file, "leak", 1), 10);
        ck_assert_int_eq(ending_in(file, "heavy", 0), 1000000);
        ck_assert_int_gt(ending_in(file, "light", 0), 0);
        ck_assert_int_eq(ending_in(file, "light", 0) + ending_in(file, "[truncated]", 0),
                         shapes[i].stacks * 1000L);
        ms_pprof__profile__free_unpacked(file, NULL);
    }
}
END_TEST

START_TEST(nothing_is_cut_that_fits)
{
    struct source source = {0};
    for (int i = 0; i < SAMPLES_MAX; i++)
        allocate(&source, 0, call(&source, MS_EMPTY_STACK, "light", i), 1, 0);
    MsPprof__Profile *file = pushed(&source, false);
    ck_assert_int_eq(ending_in(file, "light", 0), SAMPLES_MAX);
    ms_pprof__profile__free_unpacked(file, NULL);
}
END_TEST

/* The second source numbers its frames differently, as after a restart of the memory profile. */
START_TEST(sums_outlast_their_source)
{
    struct ms_fleet_profile fleet = {0};
    for (int round = 0; round < 2; round++) {
        struct source source = {0};
        if (round)
            allocate(&source, 0, call(&source, MS_EMPTY_STACK, "new", 1), 7, 0);
        allocate(&source, 0, call(&source, MS_EMPTY_STACK, "old", 1), 100, 30);
        ms_fleet_profile_add(&fleet, &source.profile, &source.allocated, &source.held,
                             &(struct ms_thread_labels){0});
        free_source(&source);
    }
    const struct ms_tallies *allocated = &fleet.profile.tallies;
    ck_assert(allocated->count == 2 && allocated->items[0].weight == 200);
    ck_assert_uint_eq(fleet.held.weight, 30);
    ms_fleet_profile_free(&fleet);
}
END_TEST

/* The first two threads are of one process, whose estimate is gone in the last round. */
START_TEST(bytes_that_move_between_stacks_count_once)
{
    static const struct {
        uint64_t estimates[3];
        uint64_t news[3];
    } rounds[] = {
        {{90, 10}, {90, 10}},  {{20, 90}, {0, 10}},    {{50, 50}, {0, 0}},
        {{100, 30}, {10, 10}}, {{0, 0, 5}, {0, 0, 5}},
    };
    struct ms_profile profile = {0};
    for (uint32_t i = 0; i < 3; i++) {
        uint32_t process =
            ms_profile_process(&profile, (struct ms_profiled_process){.serial = i / 2});
        ms_profile_thread(&profile, (struct ms_thread){.serial = i, .process = process});
    }
    struct ms_tallies counted = {0};
    for (size_t i = 0; i < MS_COUNT(rounds); i++) {
        struct ms_tallies allocated = {0};
        for (uint32_t thread = 0; thread < 3; thread++)
            ms_tallies_add(&allocated, (struct ms_tally){thread, 0, rounds[i].estimates[thread]});
        ms_keep_new_allocations(&profile, &allocated, &counted);
        for (uint32_t thread = 0; thread < 3; thread++)
            ck_assert_uint_eq(ms_tallies_find(&allocated, thread, 0), rounds[i].news[thread]);
        ms_tallies_free(&allocated);
    }
    ms_tallies_free(&counted);
    ms_profile_free(&profile);
}
END_TEST

Suite *fleet_suite(void)
{
    return SUITE_OF("fleet", threads_are_summed_and_zeros_left_out,
                    numbered_threads_start_few_series, the_lightest_stacks_are_cut_to_fit,
                    nothing_is_cut_that_fits, sums_outlast_their_source,
                    bytes_that_move_between_stacks_count_once);
}
