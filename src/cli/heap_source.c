#include "memspy/cli/heap_source.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/file.h"
#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/base/shortage.h"
#include "memspy/base/signals.h"
#include "memspy/base/text.h"
#include "memspy/cli/heap_tree.h"
#include "memspy/cli/watchdog.h"
#include "memspy/dump/postmortem.h"
#include "memspy/heap/analysis.h"
#include "memspy/heap/snapshot_file.h"
#include "memspy/heap/take.h"
#include "memspy/profile/capture_blocks.h"
#include "memspy/record/daemon_client.h"
#include "memspy/sample/admit.h"
#include "memspy/target/core.h"
#include "memspy/target/kernel.h"

/* The most bytes to read as a snapshot, since a foreign input may be endless. */
#define SNAPSHOT_SIZE_MAX ((size_t)64 << 20)
/* Without a terminal, progress is printed only once the work has taken this long. */
#define SILENT_TIME (2 * MS_SECOND)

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

static uint64_t work_began;

static void tell(const char *stage, uint64_t objects)
{
    ms_autofree char *text =
        objects ? ms_format("%s of %s objects...", stage, ms_count_text(objects).text)
                : ms_format("%s...", stage);
    if (!ms_progress("%s", text) && ms_now() - work_began >= SILENT_TIME)
        ms_say("%s", text);
}

static int take_heap_input(const struct ms_options *options, struct ms_sampled_process *sampled,
                           struct ms_heap_input *ret, struct ms_error *err)
{
    struct ms_take_options take_options = {
        .nonblocking = options->sampling.nonblocking,
        .pause_max = options->heap.pause_max,
        .memory_max = options->heap.memory_max,
        .spill_folder = *(getenv("TMPDIR") ?: "") ? getenv("TMPDIR") : "/var/tmp",
        .should_quit = ms_signals_quit_is_pending};
    ms_aside_daemons aside_daemons = {0};
    struct ms_error problem;
    if (!take_options.nonblocking && !sampled->process.core &&
        ms_aside_daemons_claim(&aside_daemons, (struct ms_watch){.target = sampled->process.pid},
                               &problem) < 0)
        ms_say("A daemon may be in the way: %s.", problem.text);
    int result = sampled->process.core
                     ? 0
                     : ms_kernel_check_run_counts("a heap snapshot", err) ?: ms_admit(sampled,
                                &(struct ms_sampling){.nonblocking = take_options.nonblocking,
                                                      .is_for_one_process = true},
                                err);
    if (result == 0) {
        work_began = ms_now();
        tell("Copying the heap", 0);
        ms_signals_catch();
        result = ms_heap_input_take(&sampled->process, &sampled->python.runtime, &take_options, ret,
                                    err);
        (options->heap.watch ? ms_signals_restore_keyboard : ms_signals_restore)();
    }
    ms_aside_daemons_release(&aside_daemons);
    return result;
}

static int take_snapshot(const struct ms_options *options, struct ms_sampled_process *sampled,
                         struct ms_heap_snapshot *ret, struct ms_error *err)
{
    struct ms_heap_input input = {0};
    int result = take_heap_input(options, sampled, &input, err);
    if (result == 0) {
        char host[HOST_NAME_MAX + 1] = "";
        if (sampled->process.core)
            strcpy(host, "an unknown host");
        else
            gethostname(host, sizeof(host) - 1);
        ret->pid = sampled->process.pid;
        ret->command = ms_heap_snapshot_keep(ret, ms_process_command(&sampled->process));
        ret->host = ms_heap_snapshot_text(ret, host);
        ret->is_approximate = options->sampling.nonblocking;
        ms_heap_analyse(
            &input,
            &(struct ms_analysis_options){.shows_keys = options->heap.shows_strings, .tell = tell},
            ret);
    }
    ms_heap_input_free(&input);
    ms_progress_clear();
    return ms_shortage_check(err) ?: result;
}

static int take_by_id(const void *options, pid_t pid, struct ms_heap_snapshot *ret,
                      struct ms_error *err)
{
    struct ms_sampled_process *sampled = NULL;
    int result = ms_sampled_process_open(pid, false, &sampled, err)
                     ?: take_snapshot(options, sampled, ret, err);
    ms_sampled_process_close(sampled);
    return result;
}

static int take_all(const struct ms_options *options, struct ms_sampled_process *sampled,
                    struct ms_heap_snapshot *ret, struct ms_error *err)
{
    return options->sampling.subprocesses
               ? ms_heap_tree_take(&sampled->process, take_by_id, options, ret, err)
               : take_snapshot(options, sampled, ret, err);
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
    if (take_snapshot(options, sampled, ret, err) < 0)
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
