#include "memspy/cli/load.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/file.h"
#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/base/text.h"
#include "memspy/cli/inputs.h"
#include "memspy/heap/snapshot_file.h"
#include "memspy/profile/capture_limits.h"
#include "memspy/profile/overlap.h"

/* The most bytes of one capture, which is read into memory whole. */
#define CAPTURE_SIZE_MAX ((size_t)4 << 30)

struct capture {
    struct ms_capture_outline outline; /* first, for sorting */
    char *path;
    ms_buffer bytes;
};

typedef MS_VEC(struct capture) captures;

static int add_bytes(ms_buffer *bytes, int fd, size_t limit)
{
    size_t size;
    ms_autofree char *more = ms_read_all(fd, limit, &size);
    if (!more)
        return -1;
    ms_buffer_add(bytes, more, size);
    return 0;
}

static struct ms_bytes bytes_of(const struct capture *capture)
{
    return (struct ms_bytes){capture->bytes.items, capture->bytes.count};
}

static void capture_free(struct capture *capture)
{
    free(capture->path);
    ms_vec_free(&capture->bytes);
}

/* A foreign file may be endless, so its start is looked at first. */
static int add_capture(captures *list, const char *path, int fd, struct ms_error *err)
{
    struct capture capture = {.path = ms_strdup(ms_is_stdout(path) ? "standard input" : path)};
    struct ms_error problem;
    int result = 0;
    if (fd < 0 || add_bytes(&capture.bytes, fd, MS_CAPTURE_HEADER_SIZE) < 0 ||
        (ms_starts_like_capture(bytes_of(&capture)) &&
         add_bytes(&capture.bytes, fd, CAPTURE_SIZE_MAX) < 0))
        result = ms_fail(err, MS_ERR_SYSTEM, "cannot read %s: %s", capture.path, strerror(errno));
    else if (ms_starts_like_heap_snapshot(bytes_of(&capture)))
        result = ms_fail(err, MS_ERR_BAD_FILE, "%s is a heap snapshot; `memspy heap` reads it",
                         capture.path);
    else if (capture.bytes.count > CAPTURE_SIZE_MAX)
        result = ms_fail(err, MS_ERR_BAD_FILE, "%s is larger than 4 GiB", capture.path);
    else if (ms_capture_outline(bytes_of(&capture), &capture.outline, &problem) < 0)
        result = ms_fail(err, problem.kind, "%s %s", capture.path, problem.text);
    if (result < 0)
        capture_free(&capture);
    else
        ms_vec_push(list, capture);
    return result;
}

/* One bad file does not keep the others from being read. */
static int add_folder(captures *list, const char *folder, struct ms_error *err)
{
    ms_autofree struct dirent **entries = NULL;
    int count = scandir(folder, &entries, ms_is_capture_entry, alphasort);
    if (count < 0)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot read %s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        ms_autofree char *path = ms_format("%s/%s", folder, entries[i]->d_name);
        ms_autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if ((fd >= 0 || errno != ENOENT) && add_capture(list, path, fd, err) < 0)
            ms_say("Left out: %s.", err->text);
        free(entries[i]);
    }
    ms_vec_sort(list, ms_compare_keys);
    return list->count ? 0 : ms_fail(err, MS_ERR_BAD_FILE, "%s has no captures (*.mspy)", folder);
}

static int find_captures(captures *list, const char *path, struct ms_error *err)
{
    struct stat info;
    if (ms_is_stdout(path))
        return add_capture(list, path, STDIN_FILENO, err);
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        return add_folder(list, path, err);
    ms_autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    return add_capture(list, path, fd, err);
}

/* For a damaged capture, returns a hint with the --to that reads the intact part; otherwise "". */
static char *salvage_hint(const struct ms_profile *profile, struct ms_dates recorded,
                          const struct ms_error *problem)
{
    uint64_t intact = profile->recording.end - MS_MIN(recorded.from, profile->recording.end);
    if (problem->kind != MS_ERR_DAMAGED || intact < MS_MILLISECOND)
        return ms_strdup("");
    return ms_format("; --to %" PRIu64 "ms reads the part before that", intact / MS_MILLISECOND);
}

/*
 * Marks every process as ended. A later recording numbers its processes anew, and would never end
 * these.
 */
static void end_processes(struct ms_profile *profile)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        struct ms_resident_size size = {.date = profile->recording.end, .process = i};
        ms_vec_push(&profile->timeline.sizes, size);
        ms_size_table_add(&profile->size_table, size);
    }
}

static bool is_selected(const struct capture *capture, const struct ms_selection *selection)
{
    return selection->from < selection->to && capture->outline.start < selection->to &&
           (capture->outline.end > selection->from || capture->outline.damaged);
}

static void choose_parts(const captures *list, const struct ms_selection *selection,
                         ms_capture_parts *ret)
{
    MS_VEC(struct ms_folder_capture) folder = {0};
    ms_vec_each(capture, list)
        ms_vec_push(&folder, (struct ms_folder_capture){
                                 .outline = capture->outline,
                                 .size = capture->bytes.count,
                                 .is_in_ring = ms_is_ring_name(ms_basename(capture->path))});
    for (size_t i = 0; i < list->count; i++) {
        if (is_selected(&list->items[i], selection) &&
            !ms_add_unique_parts(folder.items, folder.count, i, ret))
            ms_say("Left out: the part of %s that other captures in its folder cover.",
                   list->items[i].path);
    }
    ms_vec_free(&folder);
    ms_vec_sort(ret, ms_compare_keys);
}

static int check_limits(const captures *list, const struct ms_selection *selection,
                        struct ms_error *err)
{
    ms_vec_each(capture, list) {
        struct ms_error problem;
        if (is_selected(capture, selection) &&
            ms_capture_check_limits(bytes_of(capture), &problem) < 0)
            return ms_fail(err, problem.kind, "%s %s", capture->path, problem.text);
    }
    return 0;
}

static int read_parts(struct ms_profile *profile, const captures *list,
                      const ms_capture_parts *parts, struct ms_dates recorded,
                      const struct ms_selection *selection, struct ms_error *err)
{
    const struct capture *previous = NULL;
    ms_vec_each(part, parts) {
        const struct capture *capture = &list->items[part->capture];
        struct ms_error problem;
        struct ms_selection narrowed = *selection;
        narrowed.from = MS_MAX(narrowed.from, part->from);
        narrowed.to = MS_MIN(narrowed.to, part->to);
        if (!is_selected(capture, &narrowed))
            continue;
        if (previous && capture->outline.id != previous->outline.id)
            end_processes(profile);
        previous = capture;
        if (ms_capture_read(profile, bytes_of(capture), &narrowed, &problem) < 0) {
            ms_autofree char *hint = salvage_hint(profile, recorded, &problem);
            return ms_fail(err, problem.kind, "%s %s%s", capture->path, problem.text, hint);
        }
    }
    return 0;
}

static int read_captures(struct ms_profile *profile, const captures *list, struct ms_dates recorded,
                         const struct ms_selection *selection, struct ms_error *err)
{
    if (check_limits(list, selection, err) < 0)
        return -1;
    ms_capture_parts parts = {0};
    choose_parts(list, selection, &parts);
    int result = read_parts(profile, list, &parts, recorded, selection, err);
    ms_vec_free(&parts);
    return result;
}

static bool has_wanted_blocks(const struct ms_profile *profile)
{
    ms_vec_each(row, &profile->alloc_table.rows) {
        if (row->thread != MS_ANY_THREAD)
            return true;
    }
    return profile->page_table.rows.count;
}

static int load(struct ms_profile *profile, const captures *list, const char *path,
                struct ms_moments range, struct ms_selection selection, struct ms_error *err)
{
    struct ms_dates recorded = {.from = MS_NEVER, .to = 0};
    ms_vec_each(capture, list) {
        recorded.from = MS_MIN(recorded.from, capture->outline.start);
        recorded.to = MS_MAX(recorded.to, capture->outline.end);
    }
    struct ms_dates dates = ms_resolve_moments(range, recorded);
    if (range.from.kind && dates.from >= dates.to)
        return ms_fail(err, MS_ERR_USAGE, "the range ends before it starts");
    selection.from = dates.from;
    selection.to = dates.to;
    if (read_captures(profile, list, recorded, &selection, err) < 0)
        return -1;

    if (!profile->recording.period)
        return ms_fail(err, MS_ERR_BAD_FILE,
                       "%s has nothing in that range: it runs from %s to %s (%s)", path,
                       ms_date_text(recorded.from, MS_DATE_FORMAT).text,
                       ms_date_text(recorded.to, MS_DATE_FORMAT).text,
                       ms_duration_text(recorded.to - recorded.from).text);
    if (!profile->tallies.weight && !has_wanted_blocks(profile) &&
        (selection.filter.thread_count || selection.filter.process_count))
        return ms_fail(err, MS_ERR_BAD_FILE,
                       "no sample in %s is of such a thread or process; `memspy report -f text "
                       "--threads` lists those that have any",
                       path);
    return 0;
}

/* A saved file goes for its age or for the ring's size, perhaps before the capture that names it.
 */
static void mark_removed_files(struct ms_profile *profile, const char *path)
{
    ms_autoclose int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    ms_vec_each(event, &profile->timeline.events)
        event->lacks_file = folder >= 0 && event->file && ms_is_daemons_file(event->file) &&
                            !strchr(event->file, '/') &&
                            faccessat(folder, event->file, F_OK, 0) < 0;
}

int ms_load(struct ms_profile *profile, const char *path, struct ms_moments range,
            struct ms_selection selection, struct ms_error *err)
{
    captures list = {0};
    int result =
        find_captures(&list, path, err) ?: load(profile, &list, path, range, selection, err);
    mark_removed_files(profile, path);
    ms_vec_each(capture, &list)
        capture_free(capture);
    ms_vec_free(&list);
    return result;
}
