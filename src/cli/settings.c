#include "memspy/cli/settings.h"

struct ms_session_settings ms_session_settings_of(const struct ms_options *options)
{
    return (struct ms_session_settings){
        .sampling = options->sampling,
        .samples_tasks = options->tasks,
        .shows_plumbing = options->plumbing,
        .keeps_source = !options->selection.without_source && options->command != MS_FOR_DUMP,
        .uses_debuginfod = options->debuginfod,
        .debuginfod_time = options->debuginfod_time,
        .is_daemon = options->daemon,
        .is_own_child = options->program != NULL,
    };
}
