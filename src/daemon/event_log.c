#include "memspy/daemon/event_log.h"

#include "memspy/base/text.h"
#include "memspy/report/outcome.h"

/* A process that starts this soon after a sibling's death has taken its place. */
#define RESTART_DELAY_MAX (10 * MS_SECOND)
/* A worker that exits this soon after a stall was told to, as gunicorn's is at its timeout. */
#define EXIT_DELAY_MAX (5 * MS_SECOND)
#define RECENT_MAX 256

static void remember(ms_recent_ends *list, const struct ms_profiled_process *process, uint64_t date)
{
    if (list->count == RECENT_MAX)
        ms_vec_remove_first(list);
    ms_vec_push(
        list, (struct ms_recent_end){.date = date, .pid = process->pid, .parent = process->parent});
}

struct ms_pending_event ms_event_begin(const struct ms_event_log *log, struct ms_event event)
{
    const struct ms_profile *profile = &log->session->profile;
    struct ms_profiled_process process = profile->processes.items[event.process];
    process.command = ms_strdup(process.command);
    process.python_version = ms_strdup(process.python_version);
    struct ms_pending_event pending = {.event = event, .process = process};
    ms_owned_stack_set(&pending.stack, profile, event.stack);
    return pending;
}

void ms_pending_event_free(struct ms_pending_event *pending)
{
    free((char *)pending->process.command);
    free((char *)pending->process.python_version);
    ms_owned_stack_free(&pending->stack);
    *pending = (struct ms_pending_event){0};
}

static void write_log(uint64_t date, const char *text, const char *file)
{
    ms_autofree char *shown = ms_escape(text, "");
    fprintf(stderr, "%s: %s%s%s%s\n", ms_date_text(date, MS_DATE_FORMAT).text, shown,
            file ? " Saved " : "", file ?: "", file ? "." : "");
}

void ms_event_log_add(struct ms_event_log *log, const struct ms_pending_event *pending,
                      const char *text, const char *file)
{
    struct ms_profile *profile = &log->session->profile;
    struct ms_event event = pending->event;
    event.process = ms_profile_process(profile, pending->process);
    event.stack = text ? ms_owned_stack_add_to(&pending->stack, profile) : MS_EMPTY_STACK;
    event.text = ms_intern(&profile->strings, text);
    event.file = ms_intern(&profile->strings, file);
    ms_vec_push(&profile->timeline.events, event);
    if (event.tid)
        remember(&log->stalls, &pending->process, event.date + event.length);
    if (text) {
        log->counts[event.kind]++;
        write_log(event.date, text, file);
    }
}

void ms_event_log_note_end(struct ms_event_log *log, const struct ms_end *end)
{
    const struct ms_profile *profile = &log->session->profile;
    const struct ms_profiled_process *process = &profile->processes.items[end->process];
    ms_autofree char *text = ms_end_text(profile, end);
    write_log(end->date, text, NULL);
    bool was_stalled = false;
    ms_vec_each(stall, &log->stalls)
        was_stalled |= stall->pid == process->pid && stall->date + EXIT_DELAY_MAX >= end->date;
    bool is_death = ms_end_is_death(profile, end);
    log->counts[MS_EVENT_DEATH] += is_death;
    if (is_death || was_stalled)
        remember(&log->deaths, process, end->date);
}

void ms_event_log_note_start(struct ms_event_log *log, const struct ms_resident_size *size)
{
    ms_vec_push(&log->starts, ms_event_begin(log, (struct ms_event){.date = size->date,
                                                                    .kind = MS_EVENT_RESTART,
                                                                    .process = size->process}));
}

/* Returns the id of the process that @start has taken the place of, or 0. */
static pid_t take_predecessor(struct ms_event_log *log, const struct ms_pending_event *start)
{
    ms_vec_each(death, &log->deaths) {
        pid_t pid = death->pid;
        if (pid && death->parent == start->process.parent && death->date <= start->event.date &&
            start->event.date <= death->date + RESTART_DELAY_MAX) {
            death->pid = 0;
            return pid;
        }
    }
    return 0;
}

void ms_event_log_find_restarts(struct ms_event_log *log)
{
    ms_vec_each(start, &log->starts) {
        pid_t pid = start->process.pid;
        pid_t predecessor = take_predecessor(log, start);
        ms_autofree char *text =
            predecessor ? ms_format("Worker %d started, after the end of %d.", pid, predecessor)
            : log->follows_daemon ? ms_format("A new daemon began to record, with process %d.", pid)
                                  : NULL;
        if (text)
            ms_event_log_add(log, start, text, NULL);
        log->follows_daemon = false;
        ms_pending_event_free(start);
    }
    log->starts.count = 0;
}

void ms_event_log_free(struct ms_event_log *log)
{
    ms_vec_each(start, &log->starts)
        ms_pending_event_free(start);
    ms_vec_free(&log->starts);
    ms_vec_free(&log->deaths);
    ms_vec_free(&log->stalls);
}
