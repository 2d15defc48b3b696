/* Which samples a fall in the resident size ends, where no address tells. */
#include "memspy/sample/page_samples.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memspy/target/arch.h"
#include "suites.h"

#define MIB (UINT64_C(1) << 20)

enum place {
    LOAD = 1,
    SMALL_TEMPORARY,
    LARGE_TEMPORARY,
    NEXT_STEP
};

/* A process of which only the resident size is known. */
struct scene {
    struct ms_process process;
    struct ms_page_samples pages;
    struct ms_thread_label thread;
    uint64_t resident;
};

static void change_size(struct scene *scene, int64_t mib)
{
    scene->resident += (uint64_t)mib * MIB;
    ck_assert_int_eq(lseek(scene->process.statm, 0, SEEK_SET), 0);
    dprintf(scene->process.statm, "0 %020lu 0\n", scene->resident / ms_kernel_page_size());
    scene->pages.next_full_check = 0;
    ms_page_samples_update(&scene->pages, &scene->process);
}

static void open_scene(struct scene *scene)
{
    *scene = (struct scene){.process.statm = memfd_create("statm", 0), .thread.references = 1};
    change_size(scene, 10);
}

static void close_scene(struct scene *scene)
{
    ms_page_samples_free(&scene->pages);
    close(scene->process.statm);
}

static void add_sample(struct scene *scene, enum place place, int64_t mib, bool has_left)
{
    struct ms_entry entry = {.kind = MS_ENTRY_GAP};
    ms_page_samples_add(&scene->pages,
                        (struct ms_page_sample){.bytes = (uint64_t)mib * MIB,
                                                .place = place,
                                                .kind = has_left ? MS_PAGES_NEW : MS_PAGES_COARSE,
                                                .has_left = has_left,
                                                .thread = ms_thread_label_share(&scene->thread),
                                                .trace = ms_trace_create(&entry, 1)});
}

static void allocate(struct scene *scene, enum place place, int64_t mib, bool has_left)
{
    change_size(scene, mib);
    add_sample(scene, place, mib, has_left);
}

/* A fall is matched once it is over, which the next rise shows. */
static void end_fall(struct scene *scene)
{
    allocate(scene, NEXT_STEP, 5, false);
}

static uint64_t mib_of(const struct scene *scene, enum place place)
{
    uint64_t bytes = 0;
    ms_vec_each(sample, &scene->pages.samples)
        bytes += sample->place == place ? sample->bytes : 0;
    return bytes / MIB;
}

static void assert_only_load_is_left(struct scene *scene, uint64_t mib)
{
    ck_assert_uint_eq(mib_of(scene, LOAD), mib);
    ck_assert_uint_eq(mib_of(scene, SMALL_TEMPORARY), 0);
    ck_assert_uint_eq(mib_of(scene, LARGE_TEMPORARY), 0);
    close_scene(scene);
}

static void use_temporaries(struct scene *scene, int64_t small, int64_t large)
{
    allocate(scene, SMALL_TEMPORARY, small, false);
    allocate(scene, LARGE_TEMPORARY, large, false);
    change_size(scene, -small - large);
    end_fall(scene);
}

START_TEST(a_fall_that_a_run_nearly_matches_is_released_in_full)
{
    struct scene scene;
    open_scene(&scene);
    allocate(&scene, LOAD, 200, false);
    use_temporaries(&scene, 7, 63);
    assert_only_load_is_left(&scene, 200);
}
END_TEST

START_TEST(a_part_of_an_old_run_is_not_taken_for_temporaries)
{
    struct scene scene;
    open_scene(&scene);
    for (int i = 0; i < 40; i++)
        allocate(&scene, LOAD, 5, false);
    use_temporaries(&scene, 20, 50);
    assert_only_load_is_left(&scene, 200);
}
END_TEST

START_TEST(a_moved_block_is_not_taken_for_temporaries_of_its_size)
{
    struct scene scene;
    open_scene(&scene);
    allocate(&scene, LOAD, 70, true);
    use_temporaries(&scene, 20, 50);
    assert_only_load_is_left(&scene, 70);
}
END_TEST

START_TEST(an_old_run_is_ended_by_a_fall_of_its_size)
{
    struct scene scene;
    open_scene(&scene);
    allocate(&scene, LARGE_TEMPORARY, 70, false);
    allocate(&scene, LOAD, 200, false);
    change_size(&scene, -70);
    end_fall(&scene);
    assert_only_load_is_left(&scene, 200);
}
END_TEST

START_TEST(a_small_surplus_does_not_use_up_a_fall)
{
    struct scene scene;
    open_scene(&scene);
    for (int i = 0; i < 40; i++)
        allocate(&scene, LOAD, 5, true);
    allocate(&scene, LARGE_TEMPORARY, 70, false);
    change_size(&scene, -70);
    add_sample(&scene, NEXT_STEP, 2, false);
    ms_page_samples_judge_faults(&scene.pages, true);
    end_fall(&scene);
    assert_only_load_is_left(&scene, 198);
}
END_TEST

Suite *page_samples_suite(void)
{
    return SUITE_OF("page_samples", a_fall_that_a_run_nearly_matches_is_released_in_full,
                    a_part_of_an_old_run_is_not_taken_for_temporaries,
                    a_moved_block_is_not_taken_for_temporaries_of_its_size,
                    an_old_run_is_ended_by_a_fall_of_its_size,
                    a_small_surplus_does_not_use_up_a_fall);
}
