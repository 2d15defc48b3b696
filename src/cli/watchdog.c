#include "memspy/cli/watchdog.h"

#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/messages.h"
#include "memspy/base/thread.h"
#include "memspy/cli/exit_status.h"
#include "memspy/target/process.h"

#define CHECK_INTERVAL (100 * MS_MILLISECOND)
/*
 * A read counts as blocked after this many checks. Checks are counted rather than time, since
 * memspy as a whole may have been stopped.
 */
#define CHECKS_MAX 50

static void *watch(void *unused)
{
    uint64_t last = 0;
    for (int checks = 0; checks < CHECKS_MAX; ms_sleep(CHECK_INTERVAL)) {
        uint64_t read = ms_process_current_read();
        checks = read && read == last ? checks + 1 : 0;
        last = read;
    }
    ms_progress_clear();
    ms_say("memspy: %s", MS_BLOCKED_READ_TEXT);
    _exit(MS_EXIT_FAILED);
    return unused;
}

void ms_watchdog_start(void)
{
    pthread_t thread;
    if (ms_thread_start(&thread, watch, NULL) == 0)
        pthread_detach(thread);
}
