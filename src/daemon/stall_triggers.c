#include "memspy/daemon/stall_triggers.h"

#include <ctype.h>

#include "memspy/analysis/blame.h"
#include "memspy/report/label.h"

/* One place triggers again only after this long, so that fifty threads at one line are one event.
 */
#define PLACE_INTERVAL (60 * MS_SECOND)
/* The same where threads are probably idle, and a dump only looks for a deadlock. */
#define IDLE_PLACE_INTERVAL (600 * MS_SECOND)
#define CHECKS ((struct ms_rate_limit){.burst = 16, .interval = 10 * MS_SECOND})
#define STALL_DUMPS ((struct ms_rate_limit){.burst = 10, .interval = 20 * MS_SECOND})
#define FILES ((struct ms_rate_limit){.burst = 5, .interval = 120 * MS_SECOND})
/* A check waits this long, for the threads of a deadlock that began with its wait to be noticed. */
#define CHECK_DELAY (600 * MS_MILLISECOND)
#define DUMP_PATIENCE (20 * MS_SECOND)
/* Bounds on the jobs in each list, on the places and verdicts that are remembered, and in bytes. */
#define JOBS_MAX 64
#define REMEMBERED_MAX 4096
#define JSON_SIZE_MAX ((size_t)16 << 20)
/* A thread with no sample for this long has ended. */
#define THREAD_ABSENCE (120 * MS_SECOND)

int ms_stall_triggers_open(struct ms_stall_triggers *triggers, uint64_t patience,
                           struct ms_error *err)
{
    triggers->stalls.patience = patience;
    triggers->checks = CHECKS;
    triggers->stall_dumps = STALL_DUMPS;
    triggers->files = FILES;
    return patience ? ms_subcommand_open(&triggers->command, err) : 0;
}

static void job_free(struct ms_stall_job *job)
{
    ms_pending_event_free(&job->pending);
    free(job->thread_name);
    free(job->line);
}

static void jobs_free(ms_stall_jobs *jobs)
{
    ms_vec_each(job, jobs)
        job_free(job);
    ms_vec_free(jobs);
}

void ms_stall_triggers_close(struct ms_stall_triggers *triggers)
{
    ms_subcommand_close(&triggers->command);
    ms_stalls_free(&triggers->stalls);
    ms_map_free(&triggers->places);
    ms_map_free(&triggers->verdicts);
    jobs_free(&triggers->queue);
    jobs_free(&triggers->ongoing);
    ms_dump_findings_free(&triggers->findings);
}

/* Ends, at @date, the stalls of thread @tid, or of every thread of process @pid. */
static void end_stalls(struct ms_stall_triggers *triggers, pid_t pid, pid_t tid, uint64_t date)
{
    ms_stall_jobs *lists[] = {&triggers->queue, &triggers->ongoing};
    for (size_t list = 0; list < MS_COUNT(lists); list++) {
        for (size_t i = lists[list]->count; i-- > 0;) {
            struct ms_stall_job *job = &lists[list]->items[i];
            struct ms_event *event = &job->pending.event;
            if (event->is_over || (tid ? event->tid != tid : job->pending.process.pid != pid))
                continue;
            event->length = MS_MAX(event->length, date - MS_MIN(date, event->date));
            event->is_over = true;
            if (lists[list] == &triggers->queue)
                continue;
            ms_event_log_add(triggers->log, &job->pending, NULL, NULL);
            job_free(job);
            ms_vec_remove(lists[list], i);
        }
    }
}

static bool may_trigger(struct ms_stall_triggers *triggers, struct ms_stall_news news)
{
    bool is_check = news.kind == MS_STALL_IF_HUNG;
    uint64_t now = ms_now();
    if (triggers->places.count >= REMEMBERED_MAX)
        ms_map_clear(&triggers->places);
    struct ms_map_entry *place = ms_map_put(&triggers->places, ms_hash_pair(news.place, is_check));
    if (now < place->number || triggers->queue.count == JOBS_MAX ||
        !ms_rate_limit_take(is_check ? &triggers->checks : &triggers->stall_dumps, now))
        return false;
    place->number = now + (is_check ? IDLE_PLACE_INTERVAL : PLACE_INTERVAL);
    return true;
}

void ms_stall_triggers_add_sample(struct ms_stall_triggers *triggers,
                                  const struct ms_timed_sample *sample)
{
    const struct ms_profile *profile = &triggers->log->session->profile;
    const struct ms_thread *thread = &profile->threads.items[sample->thread];
    if (!triggers->stalls.patience)
        return;
    struct ms_stall_news news = ms_stalls_add(&triggers->stalls, profile, sample);
    if (news.kind == MS_STALL_OVER)
        end_stalls(triggers, 0, thread->tid, news.until);
    if (!news.kind || news.kind == MS_STALL_OVER || !may_trigger(triggers, news))
        return;
    struct ms_event event = {.date = news.since,
                             .length = news.until - news.since,
                             .process = thread->process,
                             .tid = thread->tid,
                             .stack = sample->stack};
    const struct ms_frame *line = &profile->frames.items[ms_line_to_blame(profile, sample->stack)];
    ms_vec_push(
        &triggers->queue,
        (struct ms_stall_job){.pending = ms_event_begin(triggers->log, event),
                              .kind = news.kind,
                              .due = ms_now() + (news.kind == MS_STALL_IF_HUNG ? CHECK_DELAY : 0),
                              .thread_name = ms_strdup(thread->name ?: thread->kernel_name),
                              .line = ms_short_label(line, true)});
}

void ms_stall_triggers_note_end(struct ms_stall_triggers *triggers, const struct ms_end *end)
{
    const struct ms_profile *profile = &triggers->log->session->profile;
    const struct ms_profiled_process *process = &profile->processes.items[end->process];
    end_stalls(triggers, process->pid, 0, end->date);
    if (ms_end_is_death(profile, end))
        ms_stalls_note_death(&triggers->stalls, process, end->date);
}

/* Records how long the stalls that go on have lasted by now. */
static void update_lengths(struct ms_stall_triggers *triggers)
{
    const struct ms_recording *recording = &triggers->log->session->profile.recording;
    uint64_t date = MS_MAX(recording->start, recording->end);
    ms_vec_each(job, &triggers->ongoing) {
        struct ms_event *event = &job->pending.event;
        event->length = MS_MAX(event->length, date - MS_MIN(date, event->date));
        ms_event_log_add(triggers->log, &job->pending, NULL, NULL);
    }
}

void ms_stall_triggers_note_new_capture(struct ms_stall_triggers *triggers)
{
    uint64_t date = triggers->log->session->profile.recording.start;
    update_lengths(triggers);
    ms_stalls_forget_stacks(&triggers->stalls);
    ms_stalls_forget_threads(&triggers->stalls, date - THREAD_ABSENCE);
}

static bool start_dump(struct ms_stall_triggers *triggers, bool as_json)
{
    ms_autofree char *pid = ms_format("%d", triggers->queue.items[0].pending.process.pid);
    const char *arguments[6] = {"dump", pid, "--nonblocking"};
    size_t count = 3;
    if (triggers->with_descendants)
        arguments[count++] = "--subprocesses";
    arguments[count] = as_json ? "--json" : NULL;
    return ms_subcommand_start(&triggers->command, arguments, DUMP_PATIENCE);
}

static bool has_thread(const struct ms_dump_verdict *verdict, pid_t tid)
{
    ms_vec_each(member, &verdict->threads) {
        if (*member == tid)
            return true;
    }
    return false;
}

/* A verdict is left to the job of one of its threads, if there is one, since that knows its start.
 */
static bool is_new(const struct ms_stall_triggers *triggers, const struct ms_dump_verdict *verdict)
{
    const struct ms_stall_job *teller = NULL;
    ms_vec_each(job, &triggers->queue)
        teller = teller ?: has_thread(verdict, job->pending.event.tid) ? job : NULL;
    const struct ms_map_entry *told =
        ms_map_find(&triggers->verdicts, ms_hash_bytes(verdict->text, strlen(verdict->text)));
    /* The same words are news again for a wait that began after they were told. */
    return teller ? teller == triggers->queue.items &&
                        (!told || teller->pending.event.date > told->number)
                  : !told;
}

/* Whether the first job is a stall to tell of, and not an idle thread or a part of a verdict. */
static bool is_plain_stall(const struct ms_stall_triggers *triggers)
{
    const struct ms_stall_job *job = triggers->queue.items;
    ms_vec_each(verdict, &triggers->findings.verdicts) {
        if (has_thread(verdict, job->pending.event.tid))
            return false;
    }
    const struct ms_dump_findings *findings = &triggers->findings;
    switch (job->kind) {
    case MS_STALL_IF_HUNG:
        return false;
    case MS_STALL_WAIT:
        return !findings->awaits_input;
    default:
        return true;
    }
}

static bool has_news(const struct ms_stall_triggers *triggers)
{
    bool has_any = is_plain_stall(triggers);
    ms_vec_each(verdict, &triggers->findings.verdicts)
        has_any |= is_new(triggers, verdict);
    return has_any;
}

static char *stall_text(const struct ms_stall_job *job, const char *wait)
{
    const struct ms_event *event = &job->pending.event;
    pid_t pid = job->pending.process.pid;
    ms_autofree char *who = event->tid == pid ? ms_format("Process %d", pid)
                                              : ms_format("Thread \"%s\" (%d) of process %d",
                                                          job->thread_name, event->tid, pid);
    const char *what = job->kind == MS_STALL_LOOP  ? "blocked its event loop"
                       : job->kind == MS_STALL_GIL ? "kept the GIL from other threads"
                       : job->kind == MS_STALL_RUNNING
                           ? "kept running in one function, and was last seen"
                           : "was stuck";
    bool has_wait = wait && !event->is_over;
    return ms_format("%s %s in %s%s%s.", who, what, job->line, has_wait ? ", waiting " : "",
                     has_wait ? wait : "");
}

/* Records the events of the first job, with the dump in @file if that is not NULL, and ends it. */
static void tell(struct ms_stall_triggers *triggers, const char *file)
{
    struct ms_stall_job job = triggers->queue.items[0];
    bool is_told = is_plain_stall(triggers);
    if (is_told) {
        ms_autofree char *text = stall_text(&job, triggers->findings.wait);
        ms_event_log_add(triggers->log, &job.pending, text, file);
    }
    if (triggers->verdicts.count >= REMEMBERED_MAX)
        ms_map_clear(&triggers->verdicts);
    ms_vec_each(verdict, &triggers->findings.verdicts) {
        if (!is_new(triggers, verdict))
            continue;
        struct ms_pending_event pending = job.pending;
        pending.event.kind = MS_EVENT_DEADLOCK;
        /* Of a hang that this thread has no part in, only the moment of the dump is known. */
        if (!has_thread(verdict, pending.event.tid))
            pending = (struct ms_pending_event){
                .event = {.date = ms_session_date(triggers->log->session, ms_now()),
                          .kind = MS_EVENT_DEADLOCK},
                .process = pending.process};
        is_told |= pending.event.tid;
        ms_autofree char *stuck = pending.event.tid ? stall_text(&job, NULL) : NULL;
        ms_autofree char *text =
            ms_format("%s%s%c%s.", stuck ?: "", stuck ? " " : "",
                      toupper((unsigned char)verdict->text[0]), verdict->text + 1);
        ms_event_log_add(triggers->log, &pending, text, file);
        ms_map_put(&triggers->verdicts, ms_hash_bytes(verdict->text, strlen(verdict->text)))
            ->number = ms_session_date(triggers->log->session, ms_now());
    }
    ms_vec_remove_first(&triggers->queue);
    if (is_told && !job.pending.event.is_over && triggers->ongoing.count < JOBS_MAX)
        ms_vec_push(&triggers->ongoing, job);
    else
        job_free(&job);
    ms_dump_findings_free(&triggers->findings);
    triggers->step = MS_STEP_NONE;
}

static void take_json(struct ms_stall_triggers *triggers)
{
    const struct ms_event *event = &triggers->queue.items[0].pending.event;
    ms_autofree char *json = ms_subcommand_output(&triggers->command, JSON_SIZE_MAX, NULL);
    triggers->findings = ms_dump_findings_read(json, event->tid);
    if (has_news(triggers) && ms_rate_limit_take(&triggers->files, ms_now()) &&
        start_dump(triggers, false))
        triggers->step = MS_STEP_SAVING;
    else
        tell(triggers, NULL);
}

static void take_text(struct ms_stall_triggers *triggers)
{
    size_t size = 0;
    ms_autofree char *text =
        ms_subcommand_output(&triggers->command, ms_ring_file_size_max(triggers->ring), &size);
    ms_autofree char *name =
        ms_ring_name_file(MS_SAVED_DUMP, triggers->queue.items[0].pending.process.pid);
    tell(triggers, text && size && ms_ring_save(triggers->ring, name, text, size) ? name : NULL);
}

void ms_stall_triggers_work(struct ms_stall_triggers *triggers)
{
    if (ms_subcommand_poll(&triggers->command))
        (triggers->step == MS_STEP_ASKING ? take_json : take_text)(triggers);
    while (!triggers->step && triggers->queue.count && ms_now() >= triggers->queue.items[0].due) {
        if (!triggers->queue.items[0].pending.event.is_over && start_dump(triggers, true))
            triggers->step = MS_STEP_ASKING;
        else
            tell(triggers, NULL);
    }
}

void ms_stall_triggers_finish(struct ms_stall_triggers *triggers)
{
    while (triggers->queue.count)
        tell(triggers, NULL);
    update_lengths(triggers);
}
