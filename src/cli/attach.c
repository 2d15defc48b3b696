/* `memspy attach`, called by main.c: records a running process, or starts a daemon for it. */
#include "memspy/base/messages.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/record.h"
#include "memspy/cli/settings.h"
#include "memspy/daemon/daemon.h"
#include "memspy/daemon/detach.h"

static int run_daemon(const struct ms_options *options)
{
    struct ms_error err;
    int starter = options->foreground ? -1 : ms_detach(&err);
    if (starter < 0 && !options->foreground)
        return ms_print_error(&err);

    struct ms_daemon_settings settings = {.pid = options->pid,
                                          .session = ms_session_settings_of(options),
                                          .folder = options->folder,
                                          .ring = options->ring,
                                          .dump_after = options->dump_after,
                                          .heap_at = options->heap_at,
                                          .fleet = options->fleet};
    settings.fleet.by_thread = options->by_thread;
    return ms_daemon_run(&settings, starter, &err) < 0 ? ms_print_error(&err) : MS_EXIT_DONE;
}

int ms_command_attach(const struct ms_options *options)
{
    if (options->daemon)
        return run_daemon(options);

    struct ms_error err;
    if (ms_record_check(options, &err) < 0)
        return ms_print_error(&err);

    struct ms_session session;
    int status = ms_record(&session, options, options->pid);
    ms_session_close(&session);
    return status;
}
