#include "memspy/cli/heap_live.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/messages.h"
#include "memspy/base/shortage.h"
#include "memspy/base/signals.h"
#include "memspy/base/text.h"
#include "memspy/heap/analysis.h"
#include "memspy/heap/take.h"
#include "memspy/profile/origin.h"
#include "memspy/record/daemon_client.h"
#include "memspy/sample/admit.h"
#include "memspy/target/kernel.h"

/* Without a terminal, progress is printed only once the work has taken this long. */
#define SILENT_TIME (2 * MS_SECOND)

static uint64_t work_began;

static void tell(const char *stage, uint64_t objects)
{
    ms_autofree char *text =
        objects ? ms_format("%s of %s objects...", stage, ms_count_text(objects).text)
                : ms_format("%s...", stage);
    if (!ms_progress("%s", text) && ms_now() - work_began >= SILENT_TIME)
        ms_say("%s", text);
}

static bool is_own_file(const char *file)
{
    return *file != '<' && ms_frame_origin(&(struct ms_frame){.file = file}) == MS_ORIGIN_USER;
}

static int take_heap_input(const struct ms_heap_request *request,
                           struct ms_sampled_process *sampled, struct ms_heap_input *ret,
                           struct ms_error *err)
{
    const struct ms_options *options = request->options;
    struct ms_take_options take_options = {
        .nonblocking = options->sampling.nonblocking,
        .pause_max = options->heap.pause_max,
        .memory_max = options->heap.memory_max,
        .threads = (unsigned)MS_MIN(strtoul(getenv("MEMSPY_HEAP_THREADS") ?: "0", NULL, 10),
                                    MS_WORKING_THREADS_MAX),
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
        if (!request->is_for_leak)
            tell("Copying the heap", 0);
        ms_signals_catch();
        result = ms_heap_input_take(&sampled->process, &sampled->python.runtime, &take_options, ret,
                                    err);
        if (request->after_copy)
            request->after_copy(request->context, ret->pause);
    }
    ms_aside_daemons_release(&aside_daemons);
    return result;
}

int ms_heap_snapshot_take(const struct ms_heap_request *request, struct ms_sampled_process *sampled,
                          struct ms_heap_snapshot *ret, struct ms_error *err)
{
    const struct ms_options *options = request->options;
    struct ms_heap_input input = {0};
    int result = take_heap_input(request, sampled, &input, err);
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
            &(struct ms_analysis_options){.shows_keys = options->heap.shows_strings,
                                          .is_own_file = request->is_for_leak ? is_own_file : NULL,
                                          .tell = request->is_for_leak ? NULL : tell},
            ret);
    }
    ms_heap_input_free(&input);
    ms_progress_clear();
    return ms_shortage_check(err) ?: result;
}

int ms_heap_snapshot_take_by_id(const struct ms_heap_request *request, pid_t pid,
                                struct ms_heap_snapshot *ret, struct ms_error *err)
{
    struct ms_sampled_process *sampled = NULL;
    int result = ms_sampled_process_open(pid, false, &sampled, err)
                     ?: ms_heap_snapshot_take(request, sampled, ret, err);
    ms_sampled_process_close(sampled);
    return result;
}
