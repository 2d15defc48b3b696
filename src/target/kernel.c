/* Each feature is detected by reading memspy's own files in /proc. */
#include "memspy/target/kernel.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/file.h"
#include "memspy/base/shortage.h"
#include "memspy/target/status.h"

/* In bytes: enough for the one line of schedstat or syscall. */
#define LINE_SIZE_MAX 256

enum answer {
    NOT_KNOWN,
    YES,
    NO,
};

static bool has_own_run_count(void)
{
    ms_autofree char *text = ms_read_file(AT_FDCWD, "/proc/self/schedstat", LINE_SIZE_MAX, NULL);
    const char *last = text ? strrchr(text, ' ') : NULL;
    if (last && strtoull(last, NULL, 10))
        return true;
    /* gVisor has the lines for switches, but always says 0, which cannot be so after a sleep. */
    struct ms_status status;
    ms_sleep(MS_MILLISECOND);
    return ms_status_read(gettid(), &status) == 0 && status.switches;
}

bool ms_kernel_counts_runs(void)
{
    static _Atomic enum answer answer;
    if (answer != NOT_KNOWN)
        return answer == YES;
    uint64_t shortages = ms_shortage_count();
    bool counts = has_own_run_count();
    if (counts || ms_shortage_count() == shortages)
        answer = counts ? YES : NO;
    return counts;
}

int ms_kernel_check_run_counts(const char *feature, struct ms_error *err)
{
    if (ms_kernel_counts_runs())
        return 0;
    return ms_fail(err, MS_ERR_UNSUPPORTED,
                   "%s needs to know whether a thread has run, but this kernel's /proc has neither "
                   "schedstat nor counts of context switches, as under gVisor; run the target on "
                   "Linux itself",
                   feature);
}

bool ms_kernel_shows_waits(void)
{
    ms_autofree char *text = ms_read_file(AT_FDCWD, "/proc/self/syscall", LINE_SIZE_MAX, NULL);
    return (text || errno != ENOENT) && ms_kernel_counts_runs();
}
