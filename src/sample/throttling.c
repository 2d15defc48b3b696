#include "memspy/sample/throttling.h"

#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

#define READING_INTERVAL (250 * MS_MILLISECOND)
/* A process can be moved or given a limit, as a launcher does just after its start. */
#define SEARCH_INTERVAL MS_SECOND

static void read_counts(struct ms_throttling *throttling, struct ms_stats *stats)
{
    if (!throttling->folder)
        return;
    struct ms_cgroup_throttling now = ms_cgroup_throttling(throttling->folder);
    if (now.periods <= throttling->last.periods || now.throttled < throttling->last.throttled)
        return;
    stats->quota_periods += now.periods - throttling->last.periods;
    stats->throttled_periods += now.throttled - throttling->last.throttled;
    throttling->last = now;
}

void ms_throttling_update(struct ms_throttling *throttling, pid_t pid, struct ms_stats *stats)
{
    uint64_t now = ms_now();
    if (now < throttling->next_reading)
        return;
    throttling->next_reading = now + READING_INTERVAL;
    read_counts(throttling, stats);
    if (now < throttling->next_search)
        return;
    throttling->next_search = now + SEARCH_INTERVAL;
    uint64_t limit;
    ms_autofree char *folder = ms_cgroup_cpu_limit(pid, &limit);
    if (!folder)
        return;
    stats->cpu_limit = limit;
    if (!throttling->folder || strcmp(folder, throttling->folder) != 0)
        throttling->last = ms_cgroup_throttling(folder);
    free(throttling->folder);
    throttling->folder = ms_steal(folder);
}

void ms_throttling_finish(struct ms_throttling *throttling, struct ms_stats *stats)
{
    read_counts(throttling, stats);
    free(throttling->folder);
    *throttling = (struct ms_throttling){0};
}
