#include "memspy/cli/commands.h"
#include "memspy/cli/messages.h"
#include "memspy/cli/record.h"

int ms_command_attach(const struct ms_options *options)
{
    if (options->daemon)
        return ms_command_daemon(options);

    struct ms_error err;
    if (ms_record_check(options, &err) < 0)
        return ms_complain(&err);

    struct ms_session session;
    int status = ms_record(&session, options, options->pid);
    ms_session_close(&session);
    return status;
}
