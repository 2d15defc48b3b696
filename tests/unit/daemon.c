#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/daemon/ring.h"
#include "suites.h"

#define HOUR 3600
#define AN_HOUR_AND(size) ((struct ms_ring_limits){.age = HOUR * MS_SECOND, .bytes = (size)})

/* The names sort the other way than the ages that the tests give these files. */
#define OLDEST "ring-20260303T000000.000Z.mspy"
#define MIDDLE "ring-20260302T000000.000Z.mspy"
#define NEWEST "ring-20260301T000000.000Z.mspy"

static char *folder;
static int original_folder;

static void enter_temporary_folder(void)
{
    original_folder = open(".", O_PATH | O_CLOEXEC);
    folder = ms_format("%s/memspy-ring-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(chdir(folder), 0);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static void remove_temporary_folder(void)
{
    ck_assert_int_eq(fchdir(original_folder), 0);
    close(original_folder);
    ck_assert_int_eq(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    free(folder);
}

static void write_file(const char *name, off_t size, time_t seconds_ago)
{
    ms_autoclose int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct timespec date = {.tv_sec = time(NULL) - seconds_ago};
    ck_assert_int_eq(ftruncate(fd, size), 0);
    ck_assert_int_eq(futimens(fd, (struct timespec[]){date, date}), 0);
}

static bool exists(const char *name)
{
    return lstat(name, &(struct stat){0}) == 0;
}

/* Opens a ring in the current folder, and starts an empty capture in it. */
static struct ms_ring start_ring(struct ms_ring_limits limits)
{
    struct ms_ring ring;
    struct ms_error err;
    ck_assert_msg(ms_ring_open(&ring, ".", limits, &err) == 0, "%s", err.text);
    write_file(ms_ring_advance(&ring), 0, 0);
    return ring;
}

START_TEST(only_a_daemons_own_names_are_ring_names)
{
    ck_assert(ms_is_ring_name("ring-20260301T030000.123Z.mspy"));
    ck_assert(!ms_is_ring_name("ring-20260301T030000.123Z.mspy.part"));
    ck_assert(!ms_is_ring_name("old-ring-20260301T030000.123Z.mspy"));
    ck_assert(!ms_is_ring_name("ring-20260301T030000Z.mspy"));
    ck_assert(!ms_is_ring_name("ring-incident.mspy"));
    ck_assert(!ms_is_ring_name("daemon.log"));
}
END_TEST

START_TEST(a_capture_is_named_after_its_start_in_utc)
{
    setenv("TZ", "EAST-9", 1);
    tzset();
    uint64_t before = ms_clock_read(CLOCK_REALTIME) / MS_SECOND;
    struct ms_ring ring = start_ring(AN_HOUR_AND(8000));
    struct tm parts = {0};
    ck_assert_ptr_nonnull(strptime(ring.current, "ring-%Y%m%dT%H%M%S.", &parts));
    ck_assert_uint_ge((uint64_t)timegm(&parts), before);
    ck_assert_uint_le((uint64_t)timegm(&parts), ms_clock_read(CLOCK_REALTIME) / MS_SECOND);
    ms_ring_close(&ring);
    unsetenv("TZ");
}
END_TEST

START_TEST(captures_in_quick_succession_get_different_names)
{
    struct ms_ring ring = start_ring(AN_HOUR_AND(8000));
    for (int i = 0; i < 100; i++) {
        const char *name = ms_ring_advance(&ring);
        ck_assert(ms_is_ring_name(name));
        ck_assert(!exists(name));
        write_file(name, 1, 0);
    }
    ck_assert_uint_eq(ring.closed.count, 100);
    ms_ring_close(&ring);
}
END_TEST

START_TEST(earlier_captures_are_adopted_and_dropped_oldest_first)
{
    write_file(MIDDLE, 200, 20);
    write_file(OLDEST, 100, 30);
    write_file(NEWEST, 400, 10);
    struct ms_ring ring = start_ring(AN_HOUR_AND(8000));
    ms_ring_trim(&ring);
    ck_assert_uint_eq(ring.bytes, 700);

    ck_assert(ms_ring_drop_oldest(&ring));
    ck_assert(!exists(OLDEST) && exists(MIDDLE) && exists(NEWEST));
    ck_assert_uint_eq(ring.bytes, 600);
    ck_assert(ms_ring_drop_oldest(&ring));
    ck_assert(!exists(MIDDLE) && exists(NEWEST));
    ck_assert(ms_ring_drop_oldest(&ring));
    ck_assert(!ms_ring_drop_oldest(&ring));
    ck_assert(exists(ring.current));
    ms_ring_close(&ring);
}
END_TEST

START_TEST(other_files_are_neither_counted_nor_removed)
{
    write_file("incident.mspy", 9000, 2 * HOUR);
    ck_assert_int_eq(symlink("incident.mspy", OLDEST), 0);
    ck_assert_int_eq(mkdir(MIDDLE, 0700), 0);
    struct ms_ring ring = start_ring(AN_HOUR_AND(8000));
    ms_ring_trim(&ring);
    ck_assert_uint_eq(ring.bytes, 0);
    ck_assert(!ms_ring_drop_oldest(&ring));
    ck_assert(exists("incident.mspy") && exists(OLDEST) && exists(MIDDLE));
    ms_ring_close(&ring);
}
END_TEST

START_TEST(captures_past_the_age_limit_are_removed)
{
    write_file(OLDEST, 1, 2 * HOUR);
    write_file(MIDDLE, 1, HOUR + 300);
    write_file(NEWEST, 1, HOUR - 300);
    struct ms_ring ring = start_ring(AN_HOUR_AND(8000));
    ms_ring_trim(&ring);
    ck_assert(!exists(OLDEST) && !exists(MIDDLE) && exists(NEWEST));
    ms_ring_close(&ring);
}
END_TEST

START_TEST(the_size_limit_leaves_room_for_an_eighth_more)
{
    write_file(OLDEST, 1000, 30);
    write_file(MIDDLE, 3000, 20);
    write_file(NEWEST, 3000, 10);
    struct ms_ring ring = start_ring(AN_HOUR_AND(8000));
    ms_ring_trim(&ring);
    ck_assert(exists(OLDEST));

    write_file(ring.current, 1, 0);
    ms_ring_trim(&ring);
    ck_assert(!exists(OLDEST) && exists(MIDDLE) && exists(NEWEST));
    ck_assert_uint_eq(ring.bytes, 6001);
    ms_ring_close(&ring);
}
END_TEST

START_TEST(an_oversized_capture_is_removed_only_once_it_is_closed)
{
    struct ms_ring ring = start_ring(AN_HOUR_AND(8000));
    ms_autofree char *name = ms_strdup(ring.current);
    write_file(name, 9000, 0);
    ms_ring_trim(&ring);
    ck_assert(exists(name));

    write_file(ms_ring_advance(&ring), 0, 0);
    ms_ring_trim(&ring);
    ck_assert(!exists(name));
    ms_ring_close(&ring);
}
END_TEST

START_TEST(a_new_capture_is_due_at_an_eighth_of_the_size_or_if_the_file_is_gone)
{
    struct ms_ring ring = start_ring(AN_HOUR_AND(8000));
    write_file(ring.current, 999, 0);
    ck_assert(!ms_ring_trim(&ring));
    write_file(ring.current, 1000, 0);
    ck_assert(ms_ring_trim(&ring));
    ck_assert_int_eq(unlink(ring.current), 0);
    ck_assert(ms_ring_trim(&ring));
    ms_ring_close(&ring);
}
END_TEST

static void assert_capture_lasts(uint64_t age_limit, uint64_t seconds)
{
    struct ms_ring ring =
        start_ring((struct ms_ring_limits){.age = age_limit * MS_SECOND, .bytes = 8000});
    ring.current_since = ms_now() - (seconds - 30) * MS_SECOND;
    ck_assert(!ms_ring_trim(&ring));
    ring.current_since = ms_now() - seconds * MS_SECOND;
    ck_assert(ms_ring_trim(&ring));
    write_file(ms_ring_advance(&ring), 0, 0);
    ck_assert(!ms_ring_trim(&ring));
    ms_ring_close(&ring);
}

START_TEST(a_new_capture_is_due_at_an_eighth_of_the_age_or_after_ten_minutes)
{
    assert_capture_lasts(HOUR, HOUR / 8);
    assert_capture_lasts(24 * HOUR, 600);
}
END_TEST

START_TEST(a_missing_folder_is_made_private_and_serves_one_ring_at_a_time)
{
    struct ms_ring first;
    struct ms_ring second;
    struct ms_error err;
    struct stat info;
    ck_assert_int_eq(ms_ring_open(&first, "state/memspy", AN_HOUR_AND(8000), &err), 0);
    ck_assert_int_eq(stat("../../state/memspy", &info), 0);
    ck_assert_uint_eq(info.st_mode & 077, 0);

    ck_assert_int_eq(ms_ring_open(&second, ".", AN_HOUR_AND(8000), &err), -1);
    ck_assert_ptr_nonnull(strstr(err.text, "another daemon"));
    ms_ring_close(&second);
    ms_ring_close(&first);
    ck_assert_int_eq(ms_ring_open(&second, ".", AN_HOUR_AND(8000), &err), 0);
    ms_ring_close(&second);
}
END_TEST

Suite *daemon_suite(void)
{
    Suite *suite = SUITE_OF("daemon", only_a_daemons_own_names_are_ring_names);
    TCase *in_folder = tcase_create("ring");
    tcase_set_timeout(in_folder, 120);
    tcase_add_checked_fixture(in_folder, enter_temporary_folder, remove_temporary_folder);
    tcase_add_test(in_folder, a_capture_is_named_after_its_start_in_utc);
    tcase_add_test(in_folder, captures_in_quick_succession_get_different_names);
    tcase_add_test(in_folder, earlier_captures_are_adopted_and_dropped_oldest_first);
    tcase_add_test(in_folder, other_files_are_neither_counted_nor_removed);
    tcase_add_test(in_folder, captures_past_the_age_limit_are_removed);
    tcase_add_test(in_folder, the_size_limit_leaves_room_for_an_eighth_more);
    tcase_add_test(in_folder, an_oversized_capture_is_removed_only_once_it_is_closed);
    tcase_add_test(in_folder, a_new_capture_is_due_at_an_eighth_of_the_size_or_if_the_file_is_gone);
    tcase_add_test(in_folder, a_new_capture_is_due_at_an_eighth_of_the_age_or_after_ten_minutes);
    tcase_add_test(in_folder, a_missing_folder_is_made_private_and_serves_one_ring_at_a_time);
    suite_add_tcase(suite, in_folder);
    return suite;
}
