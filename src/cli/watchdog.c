#include "memspy/cli/watchdog.h"

#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/messages.h"
#include "memspy/base/thread.h"
#include "memspy/cli/exit_status.h"
#include "memspy/target/process.h"

#define LOOK_INTERVAL (100 * MS_MILLISECOND)
/* Counted in looks, not in time, since memspy as a whole may have been stopped. */
#define LOOKS_MAX 50

static void *watch(void *unused)
{
    uint64_t last = 0;
    for (int looks = 0; looks < LOOKS_MAX; ms_sleep(LOOK_INTERVAL)) {
        uint64_t read = ms_process_read_in_hand();
        looks = read && read == last ? looks + 1 : 0;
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
