#include "memspy/target/tripwire.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/target/access.h"
#include "memspy/target/arch.h"

/* The most tripwires at once, since each takes a mapping and a locked page. */
#define WIRES_MAX 4096
/*
 * Tripwires get 1/LOCKED_MEMORY_SHARE of RLIMIT_MEMLOCK. Each page counts as the user's locked
 * memory, of which a target's io_uring may need the rest.
 */
#define LOCKED_MEMORY_SHARE 4

static atomic_long wires_left;

void ms_tripwire_set(struct ms_tripwire *wire, pid_t tid)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(event),
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
    ms_autoclose int fd =
        (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    struct perf_event_mmap_page *page =
        fd < 0 ? MAP_FAILED : mmap(NULL, ms_kernel_page_size(), PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return;
    *wire = (struct ms_tripwire){
        .sequence = &page->lock, .sequence_when_set = page->lock, .page = page};
    wires_left--;
}

void ms_tripwire_clear(struct ms_tripwire *wire)
{
    if (!wire->page)
        return;
    munmap(wire->page, ms_kernel_page_size());
    *wire = (struct ms_tripwire){0};
    wires_left++;
}

/*
 * Tests a tripwire on this thread. A machine's first perf event takes the kernel tens of
 * milliseconds, so this one stays mapped, and the sampler never has to wait that long.
 */
static void *try_on_self(void *unused)
{
    struct ms_tripwire wire = {0};
    struct rlimit locked;
    if (!ms_seccomp_allows_perf_events() || getrlimit(RLIMIT_MEMLOCK, &locked) < 0)
        return unused;
    ms_tripwire_set(&wire, gettid());
    ms_sleep(MS_MILLISECOND);
    if (wire.page && !ms_tripwire_is_intact(&wire))
        wires_left =
            (long)MS_MIN(locked.rlim_cur / LOCKED_MEMORY_SHARE / ms_kernel_page_size(), WIRES_MAX);
    return unused;
}

static void start_trial(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, try_on_self, NULL) == 0)
        pthread_detach(thread);
}

bool ms_tripwire_is_available(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_trial);
    return wires_left > 0;
}
