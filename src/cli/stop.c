/* `memspy stop`, called by main.c: ends a daemon by its own id, or the daemons of a target. */
#include "memspy/base/messages.h"
#include "memspy/cli/commands.h"
#include "memspy/record/daemon_client.h"
#include "memspy/target/process_tree.h"
#include "memspy/target/status.h"

/*
 * How long to wait for the answer, which comes once the daemon has shut down, and then for its
 * exit.
 */
#define PATIENCE (20 * MS_SECOND)
#define EXIT_PATIENCE (5 * MS_SECOND)

static int stop(const struct ms_daemon_connection *call, struct ms_error *err)
{
    ms_autofree char *answer = ms_daemon_ask(call, MS_ASK_STOP, PATIENCE, err);
    if (!answer && err->kind != MS_ERR_GONE)
        return -1;
    ms_daemon_await_end(call, EXIT_PATIENCE);
    ms_say("Stopped the daemon %d; process %d is released.", call->daemon, call->watch.target);
    return 0;
}

int ms_command_stop(const struct ms_options *options)
{
    struct ms_watch wanted = {.target = ms_process_of_thread(options->pid)};
    int status = MS_EXIT_DONE;
    struct ms_error err;
    int result =
        ms_fail(&err, MS_ERR_GONE, "no daemon is or watches process %d; `memspy status` lists them",
                options->pid);
    ms_watches watches = {0};
    ms_list_watches(&watches);
    ms_vec_each(watch, &watches) {
        struct ms_daemon_connection call;
        if (!ms_daemon_call(*watch, &call))
            continue;
        if (watch->target == wanted.target || call.daemon == wanted.target ||
            (options->sampling.subprocesses && ms_descends_from(watch->target, wanted.target))) {
            result = 0;
            if (stop(&call, &err) < 0)
                status = ms_print_error(&err);
        } else if (result < 0 && ms_watches_overlap(*watch, wanted)) {
            ms_error_set(&err, MS_ERR_GONE,
                         "process %d is watched along with all descendants of %d; `memspy stop %d` "
                         "releases them all",
                         options->pid, watch->target, watch->target);
        }
        ms_daemon_hang_up(&call);
    }
    ms_vec_free(&watches);
    return result < 0 ? ms_print_error(&err) : status;
}
