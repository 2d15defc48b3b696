#include "memspy/daemon/memory_triggers.h"

#include <inttypes.h>

#include "memspy/analysis/blame.h"
#include "memspy/base/text.h"
#include "memspy/report/label.h"
#include "memspy/target/cgroup.h"
#include "memspy/target/headroom.h"

/* A cgroup is near its limit from this share of it. */
#define NEAR_LIMIT 0.9
/* A threshold counts as passed again only after the size has been below this share of it. */
#define RESET_SHARE 0.9
#define WARNINGS ((struct ms_rate_limit){.burst = 5, .interval = 120 * MS_SECOND})
/* A snapshot pauses its process, and makes the daemon step aside. */
#define SNAPSHOTS ((struct ms_rate_limit){.burst = 2, .interval = 600 * MS_SECOND})
#define SNAPSHOT_PATIENCE (600 * MS_SECOND)
/* As the daemon ends, a snapshot may be of the very process that has just been killed. */
#define FINAL_PATIENCE (30 * MS_SECOND)
#define FINAL_POLL (20 * MS_MILLISECOND)
/*
 * A snapshot gets one part in this many of the memory that is free, and goes to disk beyond that.
 * It is given up if what is free falls to that part.
 */
#define HEADROOM_SHARE 4
/* The most lines to keep for a process, and to name. One is named if it raised this many bytes. */
#define LINES_MAX 512
#define LINES_NAMED 3
#define NAMED_BYTES_MIN (1 << 20)

struct raiser {
    int64_t bytes;
    char *label;
    struct ms_owned_stack stack; /* of its latest rise */
};

struct watched {
    struct ms_pending_event last; /* only for its process */
    uint64_t resident;
    uint64_t limit;
    uint64_t room; /* and what was resident when that was read, which is seldom */
    uint64_t resident_at_room;
    bool is_past_size;
    struct ms_map raisers; /* by a hash of the label */
};

int ms_memory_triggers_open(struct ms_memory_triggers *triggers, pid_t pid, struct ms_error *err)
{
    triggers->warnings = WARNINGS;
    triggers->snapshots = SNAPSHOTS;
    if (triggers->heap_at.share) {
        struct ms_cgroup cgroup = ms_cgroup_of(pid);
        uint64_t limit = ms_cgroup_limit(cgroup, false).limit;
        free(cgroup.path);
        if (!limit)
            return ms_fail(err, MS_ERR_SYSTEM,
                           "process %d has no memory limit for --heap-at to take a percentage of; "
                           "give a size, such as 2G",
                           pid);
    }
    return triggers->heap_at.bytes || triggers->heap_at.share
               ? ms_subcommand_open(&triggers->command, err)
               : 0;
}

static void watched_destroy(struct watched *watched)
{
    ms_map_each(entry, &watched->raisers) {
        struct raiser *raiser = entry->pointer;
        ms_owned_stack_free(&raiser->stack);
        free(raiser->label);
        free(raiser);
    }
    ms_map_free(&watched->raisers);
    ms_pending_event_free(&watched->last);
    free(watched);
}

void ms_memory_triggers_close(struct ms_memory_triggers *triggers)
{
    ms_subcommand_close(&triggers->command);
    ms_map_each(entry, &triggers->processes)
        watched_destroy(entry->pointer);
    ms_map_free(&triggers->processes);
    ms_pending_event_free(&triggers->pending);
    free(triggers->text);
    free(triggers->file);
}

void ms_memory_triggers_add_page_change(struct ms_memory_triggers *triggers,
                                        const struct ms_page_change *change)
{
    const struct ms_profile *profile = &triggers->log->session->profile;
    uint32_t process = profile->threads.items[change->thread].process;
    struct watched *watched =
        ms_map_get(&triggers->processes, profile->processes.items[process].serial);
    if (!watched || change->stack == MS_EMPTY_STACK)
        return;
    ms_autofree char *label =
        ms_short_label(&profile->frames.items[ms_line_to_blame(profile, change->stack)], true);
    uint64_t key = ms_hash_bytes(label, strlen(label));
    struct raiser *raiser = ms_map_get(&watched->raisers, key);
    if (!raiser && watched->raisers.count < LINES_MAX) {
        raiser = ms_map_put(&watched->raisers, key)->pointer = ms_alloc(sizeof(*raiser));
        raiser->label = ms_steal(label);
    }
    if (!raiser)
        return;
    raiser->bytes += change->bytes;
    if (change->bytes > 0)
        ms_owned_stack_set(&raiser->stack, profile, change->stack);
}

static int most_first(const void *left, const void *right)
{
    return MS_COMPARE(((const struct raiser *)right)->bytes, ((const struct raiser *)left)->bytes);
}

/* Adds the lines that raised the memory to @text. Returns the first one's stack, in @profile. */
static uint32_t add_raisers(const struct watched *watched, ms_buffer *text,
                            struct ms_profile *profile)
{
    MS_VEC(struct raiser) raisers = {0};
    ms_map_each(entry, &watched->raisers) {
        if (((struct raiser *)entry->pointer)->bytes >= NAMED_BYTES_MIN)
            ms_vec_push(&raisers, *(struct raiser *)entry->pointer);
    }
    ms_vec_sort(&raisers, most_first);
    for (size_t i = 0; i < MS_MIN(raisers.count, LINES_NAMED); i++)
        ms_buffer_add_format(text, i ? ", %s by %s" : " Its memory was raised in %s by about %s",
                             raisers.items[i].label,
                             ms_size_text((uint64_t)raisers.items[i].bytes).text);
    ms_buffer_add_text(text, raisers.count ? "." : " No line was seen to raise its memory.");
    uint32_t stack =
        raisers.count ? ms_owned_stack_add_to(&raisers.items[0].stack, profile) : MS_EMPTY_STACK;
    ms_vec_free(&raisers);
    return stack;
}

/* Returns the text of an event about @watched, which starts with @opening. Sets @ret to the event.
 */
static char *describe(const struct ms_memory_triggers *triggers, const struct watched *watched,
                      const char *opening, uint64_t date, struct ms_pending_event *ret)
{
    ms_buffer text = {0};
    struct ms_profile *profile = &triggers->log->session->profile;
    ms_buffer_add_format(&text, "%s process %d had %s.", opening, watched->last.process.pid,
                         ms_size_text(watched->resident).text);
    struct ms_event event = {.date = date,
                             .kind = MS_EVENT_PEAK,
                             .process = ms_profile_process(profile, watched->last.process),
                             .stack = add_raisers(watched, &text, profile)};
    *ret = ms_event_begin(triggers->log, event);
    ms_vec_push(&text, '\0');
    return (char *)text.items;
}

static const struct watched *largest(const struct ms_memory_triggers *triggers)
{
    const struct watched *found = NULL;
    ms_map_each(entry, &triggers->processes) {
        const struct watched *watched = entry->pointer;
        found = !found || watched->resident > found->resident ? watched : found;
    }
    return found;
}

static void end_snapshot(struct ms_memory_triggers *triggers, const char *problem)
{
    ms_autofree char *text =
        problem ? ms_format("%s No heap snapshot was saved: %s.", triggers->text, problem)
                : ms_strdup(triggers->text);
    ms_event_log_add(triggers->log, &triggers->pending, text, problem ? NULL : triggers->file);
    ms_pending_event_free(&triggers->pending);
    free(ms_steal(triggers->text));
    free(ms_steal(triggers->file));
}

/* Returns false if it has to wait, for another snapshot or for the limit on their rate. */
static bool start_snapshot(struct ms_memory_triggers *triggers, const struct watched *watched,
                           const char *opening, uint64_t date)
{
    if (triggers->command.pid || !ms_rate_limit_take(&triggers->snapshots, ms_now()))
        return false;
    triggers->text = describe(triggers, watched, opening, date, &triggers->pending);
    triggers->file = ms_ring_name_file(MS_SAVED_HEAP, triggers->pending.process.pid);
    triggers->least_headroom = ms_memory_headroom().bytes / HEADROOM_SHARE;
    triggers->has_given_way = false;
    ms_autofree char *pid = ms_format("%d", triggers->pending.process.pid);
    ms_autofree char *memory =
        ms_format("%" PRIu64 "K", MS_MAX(triggers->least_headroom >> 10, 16));
    const char *arguments[] = {"heap",
                               pid,
                               "--max-memory",
                               memory,
                               "-o",
                               triggers->file,
                               triggers->is_nonblocking ? "--nonblocking" : NULL,
                               NULL};
    if (!ms_subcommand_start(&triggers->command, arguments, SNAPSHOT_PATIENCE))
        end_snapshot(triggers, "memspy could not be started");
    return true;
}

/* Returns whether @value has just passed @threshold, and keeps track of that in *@is_past. */
static bool is_newly_past(double value, double threshold, bool *is_past)
{
    *is_past &= value >= threshold * RESET_SHARE;
    return threshold > 0 && value >= threshold && !*is_past;
}

static double used_share(const struct watched *watched)
{
    uint64_t risen = watched->resident - MS_MIN(watched->resident, watched->resident_at_room);
    return 1 - (double)(watched->room - MS_MIN(watched->room, risen)) / (double)watched->limit;
}

static void check_limit(struct ms_memory_triggers *triggers, const struct watched *fullest)
{
    double used = used_share(fullest);
    bool warns = is_newly_past(used, NEAR_LIMIT, &triggers->is_near_limit);
    bool saves = is_newly_past(used, triggers->heap_at.share, &triggers->is_past_share);
    if (!warns && !saves)
        return;
    uint64_t date = triggers->log->session->profile.recording.end;
    ms_autofree char *opening = ms_format("Memory reached %.0f%% of the limit of %s:", used * 100,
                                          ms_size_text(fullest->limit).text);
    if (saves)
        triggers->is_past_share = start_snapshot(triggers, largest(triggers), opening, date);
    triggers->is_near_limit |= warns;
    if (!warns || (saves && triggers->is_past_share) ||
        !ms_rate_limit_take(&triggers->warnings, ms_now()))
        return;
    struct ms_pending_event pending;
    ms_autofree char *text = describe(triggers, largest(triggers), opening, date, &pending);
    ms_event_log_add(triggers->log, &pending, text, NULL);
    ms_pending_event_free(&pending);
}

static void check_sizes(struct ms_memory_triggers *triggers)
{
    const struct watched *fullest = NULL;
    ms_map_each(entry, &triggers->processes) {
        struct watched *watched = entry->pointer;
        if (watched->limit && (!fullest || used_share(watched) > used_share(fullest)))
            fullest = watched;
        if (!is_newly_past((double)watched->resident, (double)triggers->heap_at.bytes,
                           &watched->is_past_size))
            continue;
        ms_autofree char *opening =
            ms_format("Memory passed %s:", ms_size_text(triggers->heap_at.bytes).text);
        watched->is_past_size = start_snapshot(triggers, watched, opening,
                                               triggers->log->session->profile.recording.end);
    }
    if (fullest)
        check_limit(triggers, fullest);
}

bool ms_memory_triggers_add_size(struct ms_memory_triggers *triggers,
                                 const struct ms_resident_size *size)
{
    uint64_t serial = triggers->log->session->profile.processes.items[size->process].serial;
    struct watched *watched = ms_map_get(&triggers->processes, serial);
    bool is_first = !watched;
    if (!size->bytes) {
        if (watched)
            watched_destroy(watched);
        ms_map_remove(&triggers->processes, serial);
        return false;
    }
    if (is_first) {
        watched = ms_map_put(&triggers->processes, serial)->pointer = ms_alloc(sizeof(*watched));
        watched->last = ms_event_begin(triggers->log, (struct ms_event){.process = size->process});
    }
    watched->resident = size->bytes;
    watched->limit = size->details.limit;
    if (is_first || size->details.room != watched->room) {
        watched->room = size->details.room;
        watched->resident_at_room = size->bytes;
    }
    return is_first;
}

static void poll_snapshot(struct ms_memory_triggers *triggers)
{
    if (triggers->command.pid && ms_memory_headroom().bytes < triggers->least_headroom) {
        triggers->has_given_way = true;
        ms_subcommand_kill(&triggers->command);
    }
    if (!ms_subcommand_poll(&triggers->command))
        return;
    ms_autofree char *complaint = ms_subcommand_complaint(&triggers->command);
    enum ms_adoption adoption = ms_ring_adopt(triggers->ring, triggers->file);
    end_snapshot(triggers, adoption == MS_ADOPTED     ? NULL
                           : adoption == MS_TOO_LARGE ? "it would take over half of --max-size"
                           : triggers->has_given_way  ? "memory ran short, and it gave way"
                                                      : complaint);
}

/* Sizes are checked here, after the page samples that came with them have named their lines. */
void ms_memory_triggers_work(struct ms_memory_triggers *triggers)
{
    poll_snapshot(triggers);
    if (!triggers->log->session->paused)
        check_sizes(triggers);
}

void ms_memory_triggers_finish(struct ms_memory_triggers *triggers, bool waits)
{
    triggers->command.deadline = ms_now() + (waits ? FINAL_PATIENCE : 0);
    for (poll_snapshot(triggers); triggers->command.pid; poll_snapshot(triggers))
        ms_sleep(FINAL_POLL);
}
