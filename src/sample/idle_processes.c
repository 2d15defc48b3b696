#include "memspy/sample/idle_processes.h"

#include "memspy/base/clock.h"

/* With fewer idle processes, leaving them out saves too little. */
#define IDLE_PROCESSES_MIN 8
/* They are in a tick this often, which sends their samples and reads their sizes. */
#define VISIT_INTERVAL (500 * MS_MILLISECOND)

static bool can_be_left_out(const struct ms_sampled_process *sampled)
{
    if (!sampled->sleepers.is_idle || sampled->has_put_off_threads ||
        sampled->has_unlisted_children)
        return false;
    ms_map_each(entry, &sampled->threads) {
        if (!((struct ms_sampled_thread *)entry->pointer)->tripwire.page)
            return false;
    }
    return true;
}

void ms_idle_processes_choose(struct ms_idle_processes *idle, const ms_sampled_processes *all,
                              uint64_t now)
{
    if (idle->are_left_out || all->count < IDLE_PROCESSES_MIN)
        return;
    idle->members.count = idle->others.count = idle->tripwires.count = 0;
    idle->hold_gil = false;
    ms_vec_each(sampled, all) {
        if (!can_be_left_out(*sampled)) {
            ms_vec_push(&idle->others, *sampled);
            continue;
        }
        ms_vec_push(&idle->members, *sampled);
        idle->hold_gil |= (*sampled)->gil_holders.count > 0;
        ms_map_each(entry, &(*sampled)->threads)
            ms_vec_push(&idle->tripwires, ((struct ms_sampled_thread *)entry->pointer)->tripwire);
    }
    idle->are_left_out = idle->members.count >= IDLE_PROCESSES_MIN;
    idle->until = now + VISIT_INTERVAL;
}

bool ms_idle_processes_stay_idle(const struct ms_idle_processes *idle, uint64_t now)
{
    if (!idle->are_left_out || now >= idle->until)
        return false;
    bool are_intact = true;
    ms_vec_each(tripwire, &idle->tripwires)
        are_intact &= ms_tripwire_is_intact(tripwire);
    return are_intact;
}

void ms_idle_processes_catch_up(struct ms_idle_processes *idle)
{
    for (size_t i = 0; idle->left_out.samples && i < idle->members.count; i++)
        ms_sampled_process_add_sleep(idle->members.items[i], idle->left_out, false);
    idle->left_out = (struct ms_tick_span){0};
    idle->are_left_out = false;
}

void ms_idle_processes_free(struct ms_idle_processes *idle)
{
    ms_vec_free(&idle->members);
    ms_vec_free(&idle->others);
    ms_vec_free(&idle->tripwires);
}
