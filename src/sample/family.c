#include "memspy/sample/family.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/fd_limit.h"
#include "memspy/base/shortage.h"
#include "memspy/sample/companion.h"
#include "memspy/sample/visit.h"
#include "memspy/target/process_tree.h"

#define MEMBERS_MAX 4096
#define SEARCH_INTERVAL (5 * MS_MILLISECOND)
#define SWEEP_INTERVAL MS_SECOND
/* Looking for children gets one part in this many of the time. */
#define SEARCH_SHARE 20
/* A young process is gauged more often, or one that is brief would seem to use no CPU. */
#define GAUGE_INTERVAL_MIN (20 * MS_MILLISECOND)
#define GAUGE_INTERVAL_MAX (200 * MS_MILLISECOND)

void ms_family_add(struct ms_family *family, struct ms_subject *subject)
{
    ms_vec_push(&family->members, subject);
    ms_map_put(&family->known, (uint64_t)subject->process.pid)->pointer = subject;
}

static void note_unreadable(struct ms_visitor *visitor, pid_t pid, const struct ms_error *cause)
{
    visitor->figures.unread_processes++;
    /* A shortage decides the exit status, so no other cause takes its place. */
    if (visitor->refusal.kind != MS_ERR_SHORTAGE || cause->kind == MS_ERR_SHORTAGE)
        ms_error_set(&visitor->refusal, cause->kind, "process %d: %s", pid, cause->text);
}

/* The process is counted once, and tried again whenever it is next listed. */
static void leave_out(struct ms_family *family, struct ms_visitor *visitor, pid_t pid)
{
    if (ms_map_find(&family->left_out, (uint64_t)pid))
        return;
    struct ms_error cause;
    ms_shortage_explain(EMFILE, &cause);
    ms_map_put(&family->left_out, (uint64_t)pid);
    note_unreadable(visitor, pid, &cause);
}

static void adopt(struct ms_family *family, struct ms_visitor *visitor,
                  const struct ms_subject *parent, pid_t pid)
{
    if (pid == getpid() || ms_map_find(&family->known, (uint64_t)pid))
        return;
    if (!ms_fd_has_room()) {
        leave_out(family, visitor, pid);
        return;
    }
    struct ms_subject *child;
    struct ms_error err;
    int result = family->members.count < MEMBERS_MAX
                     ? ms_subject_open(pid, ms_sampling_unwinds(visitor->options), &child, &err)
                     : ms_fail(&err, MS_ERR_DENIED, "memspy follows %d at most", MEMBERS_MAX);
    if (result == 0) {
        child->python_ancestor = parent->has_python ? parent->process.pid : parent->python_ancestor;
        child->cpu_time_is_known = family->has_searched;
        ms_family_add(family, child);
        return;
    }
    if (err.kind == MS_ERR_SHORTAGE)
        return;
    /* A zombie stays in its parent's list, and is not worth trying again either. */
    ms_map_put(&family->known, (uint64_t)pid);
    if (err.kind == MS_ERR_DENIED || err.kind == MS_ERR_SYSTEM)
        note_unreadable(visitor, pid, &err);
}

/* Only a thread that has run can have made a child. A sweep also finds those handed down. */
static void list_children(struct ms_family *family, struct ms_subject *subject, bool sweeps,
                          ms_pid_list *ret)
{
    ms_pid_list threads = {0};
    if (sweeps || !subject->has_python)
        ms_process_list_threads(&subject->process, &threads);
    ms_map_each(entry, &subject->threads) {
        struct ms_watched_thread *thread = entry->pointer;
        if (thread->has_run && !sweeps)
            ms_vec_push(&threads, thread->task.tid);
        thread->has_run = false;
    }
    /* The children of a thread that has ended go to the first. */
    if (subject->thread_ended && !sweeps)
        ms_vec_push(&threads, subject->process.pid);
    ms_vec_each(tid, &threads)
        family->lacks_lists |= !ms_process_list_children(&subject->process, *tid, ret);
    ms_vec_free(&threads);
}

static void forget_strangers(struct ms_map *ids)
{
    ms_pid_list gone = {0};
    ms_map_each(entry, ids) {
        if (!entry->pointer && kill((pid_t)entry->key, 0) < 0 && errno == ESRCH)
            ms_vec_push(&gone, (pid_t)entry->key);
    }
    ms_vec_each(pid, &gone)
        ms_map_remove(ids, (uint64_t)*pid);
    ms_vec_free(&gone);
}

static void send_end(struct ms_family *family, const struct ms_subject *subject, uint64_t now)
{
    if (subject->label)
        ms_vec_push(&family->gauges, (struct ms_gauge){
                                         .time = now,
                                         .process = ms_process_label_share(subject->label),
                                     });
}

/* A gauge with no size says that the process has ended, so one that a shortage spoilt is not sent.
 */
static void add_gauge(struct ms_family *family, struct ms_subject *subject, uint64_t now)
{
    uint64_t shortages = ms_shortage_count();
    struct ms_gauge gauge = ms_subject_gauge(subject, now);
    if (gauge.resident || ms_shortage_count() == shortages)
        ms_vec_push(&family->gauges, gauge);
    else
        ms_process_label_release(gauge.process);
}

static bool is_hopeless(const struct ms_subject *subject)
{
    enum ms_error_kind kind = subject->absence.kind;
    return !subject->has_python && (kind == MS_ERR_UNSUPPORTED || kind == MS_ERR_DENIED);
}

static void check(struct ms_family *family, struct ms_visitor *visitor, struct ms_subject *subject,
                  uint64_t now)
{
    bool was_hopeless = is_hopeless(subject);
    if (!ms_process_runs_same_program(&subject->process)) {
        if (visitor->companion)
            visitor->companion->part(visitor->companion, subject);
        ms_visit_let_go(visitor, subject);
        send_end(family, subject, now);
        ms_subject_follow_exec(subject);
        was_hopeless = false;
    }
    if (!was_hopeless &&
        ms_subject_is_due_a_search(subject, visitor->options->single_tick ? MS_NEVER : now)) {
        ms_subject_find_python(subject);
        visitor->take_break(visitor->context);
    }
    if (subject->has_python && now >= subject->next_gauge) {
        add_gauge(family, subject, now);
        uint64_t wait = (now - MS_MIN(now, subject->first_seen)) / 2;
        subject->next_gauge = now + MS_MIN(MS_MAX(wait, GAUGE_INTERVAL_MIN), GAUGE_INTERVAL_MAX);
    }
    if (was_hopeless || !is_hopeless(subject))
        return;
    if (subject == family->members.items[0] &&
        (subject->ended || !visitor->options->subprocesses)) {
        family->failed = subject->ended = true;
        visitor->problem = subject->absence;
    } else {
        note_unreadable(visitor, subject->process.pid, &subject->absence);
    }
}

static void remove_ended(struct ms_family *family)
{
    family->ended = family->members.items[0]->ended;
    for (size_t i = family->members.count; i-- > 1;) {
        struct ms_subject *subject = family->members.items[i];
        if (!subject->ended)
            continue;
        ms_map_put(&family->known, (uint64_t)subject->process.pid)->pointer = NULL;
        ms_vec_remove(&family->members, i);
        ms_subject_close(subject);
    }
}

/*
 * A daemon goes on after a shortage. A dropped sample, with its reason, keeps the capture from
 * passing for one of a target that slept.
 */
static void recover(struct ms_family *family, struct ms_visitor *visitor)
{
    uint64_t before = family->shortages;
    family->shortages = ms_shortage_count();
    if (family->shortages == before)
        return;
    ms_shortage_since(before, &visitor->problem);
    visitor->figures.dropped[MS_DROP_REFUSED]++;
    ms_vec_each(subject, &family->members)
        ms_subject_recover(*subject);
}

void ms_family_update(struct ms_family *family, struct ms_visitor *visitor, uint64_t now)
{
    recover(family, visitor);
    bool searches = visitor->options->subprocesses && now >= family->next_search;
    bool sweeps = searches && now >= family->next_sweep;
    uint64_t search_cost = 0;
    ms_pid_list children = {0};
    /* The list grows on the way, so a whole tree is found at once. */
    for (size_t i = 0; i < family->members.count; i++) {
        struct ms_subject *subject = family->members.items[i];
        check(family, visitor, subject, now);
        if (!searches || subject->ended)
            continue;
        uint64_t start = ms_now();
        children.count = 0;
        if (!family->lacks_lists)
            list_children(family, subject, sweeps, &children);
        if (family->lacks_lists && i == 0)
            ms_process_list_descendants(subject->process.pid, &children);
        search_cost += ms_now() - start;
        ms_vec_each(pid, &children)
            adopt(family, visitor, subject, *pid);
    }
    ms_vec_free(&children);
    remove_ended(family);

    if (sweeps) {
        forget_strangers(&family->known);
        forget_strangers(&family->left_out);
        family->next_sweep = now + MS_MAX(SWEEP_INTERVAL, search_cost * SEARCH_SHARE);
    }
    if (searches && (!sweeps || family->lacks_lists))
        family->next_search = now + MS_MAX(SEARCH_INTERVAL, search_cost * SEARCH_SHARE);
    family->has_searched = true;
}

struct ms_watched_thread *ms_family_find_thread(const struct ms_family *family, pid_t tid)
{
    struct ms_watched_thread *thread = NULL;
    for (size_t i = 0; i < family->members.count && !thread; i++)
        thread = ms_map_get(&family->members.items[i]->threads, (uint64_t)tid);
    return thread;
}

void ms_family_free(struct ms_family *family)
{
    ms_vec_each(subject, &family->members)
        ms_subject_close(*subject);
    ms_vec_free(&family->members);
    ms_map_free(&family->known);
    ms_map_free(&family->left_out);
    ms_gauges_clear(&family->gauges);
    ms_vec_free(&family->gauges);
}
