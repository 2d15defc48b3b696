#include "memspy/analysis/thread_habits.h"

#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/profile/origin.h"

/* At this many habits, those of calls that were seen only once or twice are dropped. */
#define HABITS_MAX 32768
/* Frames beyond this depth do not tell places apart, which bounds the work for a recursion. */
#define DEPTH_MAX 256
/* A site that is come to this often is in a loop. */
#define ENTRIES_OF_LOOP 3
/* The call that does a loop's work has one part in this many of its running time, and this much. */
#define WORK_SHARE 3
#define WORK_TIME_MIN (30 * MS_MILLISECOND)

static void make_room(struct ms_habits *habits)
{
    struct ms_map kept = {0};
    ms_map_each(entry, &habits->by_hash) {
        struct ms_habit *habit = entry->pointer;
        bool is_common =
            habit->is_idle || habit->entries >= ENTRIES_OF_LOOP || habit->running >= MS_SECOND;
        if (is_common && kept.count < HABITS_MAX / 2)
            ms_map_put(&kept, entry->key)->pointer = habit;
        else
            free(habit);
    }
    ms_map_free(&habits->by_hash);
    habits->by_hash = kept;
}

struct ms_habit *ms_habit_of(struct ms_habits *habits, uint64_t hash)
{
    struct ms_habit *habit = ms_map_get(&habits->by_hash, hash);
    if (habit)
        return habit;
    if (habits->by_hash.count >= HABITS_MAX)
        make_room(habits);
    return ms_map_put(&habits->by_hash, hash)->pointer = ms_alloc(sizeof(*habit));
}

static uint64_t hash_function(const struct ms_frame *frame)
{
    const char *file = frame->file ?: "";
    return ms_hash_pair(ms_hash_bytes(frame->function, strlen(frame->function)),
                        ms_hash_bytes(file, strlen(file)));
}

void ms_habits_move(struct ms_habits *habits, ms_seen_frames *levels,
                    const struct ms_profile *profile, const ms_ids *frames, uint64_t date)
{
    size_t count = MS_MIN(frames->count, DEPTH_MAX);
    size_t before = levels->count;
    bool is_same_path = true;
    uint64_t site = 0;
    ms_vec_lengthen(levels, count);
    levels->count = count;
    for (size_t i = 0; i < count; i++) {
        const struct ms_frame *frame = &profile->frames.items[frames->items[i]];
        struct ms_seen_frame *level = &levels->items[i];
        uint64_t call = ms_hash_pair(site, hash_function(frame));
        site = ms_hash_pair(call, (uint64_t)frame->line);
        bool is_same_call = is_same_path && i < before && level->call == call;
        is_same_path = is_same_call && level->site == site;
        if (is_same_call && !is_same_path)
            ms_habit_of(habits, site)->entries++;
        *level = (struct ms_seen_frame){.call = call,
                                        .site = site,
                                        .since = is_same_call ? level->since : date,
                                        .is_own_code = ms_frame_origin(frame) == MS_ORIGIN_USER};
    }
}

void ms_habits_add_running(struct ms_habits *habits, const ms_seen_frames *levels, uint64_t time)
{
    ms_vec_each(level, levels) {
        ms_habit_of(habits, level->call)->running += time;
        ms_habit_of(habits, level->site)->running += time;
    }
}

/* The outermost loop decides, since the wait for work may have loops of its own. */
bool ms_habits_is_in_work(struct ms_habits *habits, const ms_seen_frames *levels)
{
    ms_vec_each(level, levels) {
        struct ms_habit site = *ms_habit_of(habits, level->site);
        if (site.entries >= ENTRIES_OF_LOOP)
            return level < ms_vec_last(levels) && site.running >= WORK_TIME_MIN &&
                   site.running * WORK_SHARE >= ms_habit_of(habits, level->call)->running;
    }
    return false;
}

void ms_habits_free(struct ms_habits *habits)
{
    ms_map_each(entry, &habits->by_hash)
        free(entry->pointer);
    ms_map_free(&habits->by_hash);
}
