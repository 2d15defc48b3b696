#include "memspy/profile/selection.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

bool ms_filter_takes_process(const struct ms_thread_filter *filter,
                             const struct ms_profiled_process *process)
{
    for (size_t i = 0; i < filter->process_count; i++) {
        if (filter->processes[i] == process->pid)
            return true;
    }
    return !filter->process_count;
}

static bool matches(const char *pattern, const struct ms_thread *thread)
{
    const char *name = thread->name ?: thread->kernel_name;
    char *end;
    long id = strtol(pattern, &end, 10);
    return (isdigit((unsigned char)pattern[0]) && !*end && id == thread->tid) ||
           strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

bool ms_filter_takes_thread(const struct ms_thread_filter *filter, const struct ms_thread *thread)
{
    for (size_t i = 0; i < filter->thread_count; i++) {
        if (matches(filter->threads[i], thread))
            return true;
    }
    return !filter->thread_count;
}
