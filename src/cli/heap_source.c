#include "memspy/cli/heap_source.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/file.h"
#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/base/signals.h"
#include "memspy/base/text.h"
#include "memspy/cli/heap_live.h"
#include "memspy/cli/heap_tree.h"
#include "memspy/cli/watchdog.h"
#include "memspy/dump/postmortem.h"
#include "memspy/heap/snapshot_file.h"
#include "memspy/profile/capture_blocks.h"
#include "memspy/target/core.h"

/* The most bytes to read as a snapshot, since a foreign input may be endless. */
#define SNAPSHOT_SIZE_MAX ((size_t)64 << 20)

int ms_heap_snapshot_load(const char *path, struct ms_heap_snapshot *ret, struct ms_error *err)
{
    const char *name = ms_is_stdout(path) ? "standard input" : path;
    ms_autoclose int fd = ms_is_stdout(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    size_t size;
    ms_autofree char *text = fd < 0 ? NULL : ms_read_all(fd, SNAPSHOT_SIZE_MAX, &size);
    if (!text)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot read %s: %s", name, strerror(errno));
    struct ms_bytes file = {(const uint8_t *)text, size};
    struct ms_error problem;
    if (ms_starts_like_capture(file))
        return ms_fail(err, MS_ERR_BAD_FILE,
                       "%s is a capture, not a heap snapshot; `memspy report` reads it", name);
    return ms_heap_snapshot_read(file, ret, &problem) < 0
               ? ms_fail(err, problem.kind, "%s %s", name, problem.text)
               : 0;
}

static void restore_signals(void *options, uint64_t pause)
{
    (void)pause;
    (((const struct ms_options *)options)->heap.watch ? ms_signals_restore_keyboard
                                                      : ms_signals_restore)();
}

static struct ms_heap_request request_for(const struct ms_options *options)
{
    return (struct ms_heap_request){
        .options = options, .after_copy = restore_signals, .context = (void *)options};
}

static int take_by_id(const void *request, pid_t pid, struct ms_heap_snapshot *ret,
                      struct ms_error *err)
{
    return ms_heap_snapshot_take_by_id(request, pid, ret, err);
}

static int take_all(const struct ms_options *options, struct ms_sampled_process *sampled,
                    struct ms_heap_snapshot *ret, struct ms_error *err)
{
    struct ms_heap_request request = request_for(options);
    return options->sampling.subprocesses
               ? ms_heap_tree_take(&sampled->process, take_by_id, &request, ret, err)
               : ms_heap_snapshot_take(&request, sampled, ret, err);
}

/* Waits until @deadline, or Ctrl-C. Fails if no second snapshot is to be taken. */
static int wait_for_growth(struct ms_sampled_process *sampled, uint64_t deadline,
                           struct ms_error *err)
{
    struct ms_signal_requests requests;
    bool is_running;
    uint64_t left;
    ms_signals_catch();
    do {
        is_running = ms_process_runs_same_program(&sampled->process);
        left = is_running ? ms_time_until(deadline) : 0;
        ms_progress("Waiting %.0f s for the second snapshot; Ctrl-C takes it now.",
                    ms_seconds(left));
        requests = ms_signals_poll(NULL, 0, MS_MIN(left, MS_SECOND));
        if (requests.suspend)
            ms_signals_suspend();
    } while (left && !requests.quit);
    ms_signals_restore_keyboard();
    ms_progress_clear();
    if (requests.quit && requests.quit != SIGINT)
        return ms_fail(err, MS_ERR_SYSTEM, "memspy got %s",
                       requests.quit == SIGHUP ? "SIGHUP" : "SIGTERM");
    return is_running ? 0
                      : ms_fail(err, MS_ERR_GONE, "process %d has ended, or has called exec",
                                sampled->process.pid);
}

static int watch(const struct ms_options *options, struct ms_sampled_process *sampled,
                 struct ms_heap_snapshot *ret, struct ms_heap_snapshot *earlier,
                 bool *is_first_only, struct ms_error *err)
{
    uint64_t deadline = ms_now() + options->heap.watch;
    if (take_all(options, sampled, earlier, err) < 0)
        return -1;
    struct ms_error cause;
    *is_first_only = wait_for_growth(sampled, deadline, &cause) < 0 ||
                     take_all(options, sampled, ret, &cause) < 0;
    if (*is_first_only) {
        ms_heap_snapshot_free(ret);
        *ret = *earlier;
        *earlier = (struct ms_heap_snapshot){0};
        ms_autofree char *note = ms_format(
            "This is the first snapshot of --watch. There was no second: %s.", cause.text);
        ms_heap_snapshot_note(ret, note);
        ms_error_set(err, cause.kind, "only the first snapshot was taken: %s", cause.text);
    }
    return 0;
}

static int snapshot_of_core(const struct ms_options *options, struct ms_sampled_process *sampled,
                            struct ms_heap_snapshot *ret, struct ms_error *err)
{
    struct ms_core *core = sampled->process.core;
    const struct ms_mapping *code = ms_maps_find(&core->maps, sampled->python.runtime.code.start);
    const struct ms_core_file *binary = code ? ms_core_file(core, code) : NULL;
    if (binary && binary->fd < 0)
        return ms_fail(
            err, MS_ERR_BAD_FILE,
            "a heap snapshot needs the very %s that the process had, for the names of its types; "
            "--exe or --root can supply it",
            binary->path);
    ret->is_partial = core->size < core->whole_size;
    if (take_all(options, sampled, ret, err) < 0)
        return -1;
    ms_heap_snapshot_note(
        ret, "A core does not say what was resident, so that size is of the pages in it that "
             "are not blank.");
    ms_sentences gaps = {0};
    ms_core_list_gaps(core, &gaps);
    ms_vec_each(gap, &gaps)
        ms_vec_push(&ret->notes, ms_heap_snapshot_keep(ret, *gap));
    ms_vec_free(&gaps);
    return 0;
}

int ms_heap_snapshot_of_process(const struct ms_options *options, struct ms_heap_snapshot *ret,
                                struct ms_heap_snapshot *earlier, bool *is_first_only,
                                struct ms_error *err)
{
    struct ms_sampled_process *sampled = NULL;
    if (options->core.path) {
        int result = ms_postmortem_open(options->core, false, &sampled, err)
                         ?: snapshot_of_core(options, sampled, ret, err);
        ms_sampled_process_close(sampled);
        return result;
    }
    ms_watchdog_start();
    if (ms_sampled_process_open(options->pid, false, &sampled, err) < 0)
        return -1;
    int result = options->heap.watch ? watch(options, sampled, ret, earlier, is_first_only, err)
                                     : take_all(options, sampled, ret, err);
    ms_sampled_process_close(sampled);
    return result;
}
