#include "memspy/memory/tracked_process.h"

#include "memspy/base/clock.h"

double ms_tracker_random(struct ms_tracker_shared *shared)
{
    return ((double)(ms_hash_pair(shared->random++, 0) >> 12) + 0.5) * 0x1p-52;
}

uint64_t ms_tracked_word(const struct ms_tracked_process *tracked, uint64_t address)
{
    uint64_t word;
    return ms_peek(ms_tracked_reader(tracked), address, &word, sizeof(word)) ? word : 0;
}

void ms_tracked_init(struct ms_tracked_process *tracked, struct ms_tracker_shared *shared,
                     struct ms_sampled_process *sampled, const struct ms_traced_thread_ops *ops,
                     unsigned keepers, double share)
{
    *tracked = (struct ms_tracked_process){.shared = shared,
                                           .sampled = sampled,
                                           .thread_ops = ops,
                                           .keepers = keepers,
                                           .budget = {.share = share, .time = ms_now()}};
}
