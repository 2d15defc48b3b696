#include "memspy/report/hang_words.h"

#include "memspy/analysis/blame.h"
#include "memspy/base/text.h"
#include "memspy/report/dump_words.h"
#include "memspy/report/label.h"

struct sentence {
    ms_buffer text;
    const struct ms_hang *hang;
    bool names_processes;
};

static void add(struct sentence *sentence, const char *words)
{
    ms_buffer_add_text(&sentence->text, words);
}

static void add_actor(struct sentence *sentence, const struct ms_hang_step *step)
{
    ms_buffer *text = &sentence->text;
    bool is_process = sentence->names_processes && step->tid == step->pid;
    if (!is_process && step->thread_name)
        ms_buffer_add_format(text, "\"%s\" (%d)", step->thread_name, step->tid);
    else if (!is_process)
        ms_buffer_add_format(text, "thread %d", step->tid);
    if (sentence->names_processes)
        ms_buffer_add_format(text, "%sprocess %d", is_process ? "" : " of ", step->pid);
    if (step->program)
        ms_buffer_add_format(text, " [%s]", step->program);
}

static void add_line(struct sentence *sentence, const struct ms_hang_step *step)
{
    if (!step->frames.count)
        return;
    ms_autofree struct ms_frame *frames = ms_alloc(step->frames.count * sizeof(*frames));
    for (size_t i = 0; i < step->frames.count; i++) {
        const struct ms_hang_frame *frame = &step->frames.items[i];
        frames[i] = (struct ms_frame){
            .line = frame->line, .function = frame->function, .file = frame->file};
    }
    ms_autofree char *label =
        ms_short_label(&frames[ms_frame_to_blame(frames, step->frames.count)], true);
    ms_buffer_add_format(&sentence->text, " in %s", label);
}

/* Adds " waits in f (app.py:3) for ", or the same after "wait" for several. */
static void add_verb(struct sentence *sentence, const struct ms_hang_step *step, bool is_plural)
{
    add(sentence, is_plural ? " wait" : " waits");
    add_line(sentence, step);
    add(sentence, " for ");
}

/* Adds what @step waits for, in words that the name of whoever can give it completes. */
static void add_need(struct sentence *sentence, const struct ms_hang_step *step)
{
    static const char *const needs[MS_NEED_COUNT] = {
        [MS_NEEDS_PROCESS_LOCK] = "a multiprocessing lock held by ",
        [MS_NEEDS_EXIT] = "the end of ",
        [MS_NEEDS_POOL_RESULT] = "a result from ",
        [MS_NEEDS_PROCESS_EXECUTOR] = "a result from ",
        [MS_NEEDS_THREAD_EXECUTOR] = "an executor whose workers are all stuck, among them ",
        [MS_NEEDS_LOOP] = "a coroutine in the event loop of ",
        [MS_NEEDS_TASK_DONE] = "the tasks of a queue to be marked as done by ",
    };
    ms_buffer *text = &sentence->text;
    const char *object = step->object ?: "file";
    if (needs[step->need])
        add(sentence, needs[step->need]);
    else if (step->need == MS_NEEDS_DATA)
        ms_buffer_add_format(text, "an empty %s to be written to by ", object);
    else if (step->need == MS_NEEDS_ROOM)
        ms_buffer_add_format(text, "a full %s to be read by ", object);
    else if (step->need == MS_NEEDS_FILE_LOCK)
        ms_buffer_add_format(text, "the lock on %s held by ", object);
    else if (step->kind == MS_WAIT_JOIN || step->kind == MS_WAIT_SHUTDOWN)
        add(sentence, "the end of ");
    else if (step->kind == MS_WAIT_FUTURE || step->kind == MS_WAIT_EVENT)
        add(sentence, "a result from ");
    else
        ms_buffer_add_format(text, "%s%s%s held by ", ms_wait_object(step->kind),
                             step->object ? " of " : "", step->object ?: "");
}

/* Returns the cure for a process that waits for a writer's end, and not for its data; or "". */
static const char *cure_for_cycle(const struct ms_hang *hang)
{
    const struct ms_hang_step *before = ms_vec_last(&hang->steps);
    ms_vec_each(step, &hang->steps) {
        if (before->need == MS_NEEDS_ROOM && step->need == MS_NEEDS_EXIT)
            return before->feeds_queue ? "; drain the queue before the join"
                                       : "; read the output before waiting, as communicate() does";
        before = step;
    }
    return "";
}

static void add_cycle(struct sentence *sentence)
{
    const struct ms_hang *hang = sentence->hang;
    add_actor(sentence, hang->steps.items);
    for (size_t i = 0; i < hang->steps.count; i++) {
        add(sentence, i ? ", which" : "");
        add_verb(sentence, &hang->steps.items[i], false);
        add_need(sentence, &hang->steps.items[i]);
        add_actor(sentence, &hang->steps.items[(i + 1) % hang->steps.count]);
        add(sentence, hang->steps.items[i].is_inferred ? " (inferred)" : "");
    }
    add(sentence, cure_for_cycle(hang));
}

/* Adds the first step and the number of the others, with their verb. */
static void add_waiters(struct sentence *sentence)
{
    size_t others = sentence->hang->steps.count - 1;
    add_actor(sentence, sentence->hang->steps.items);
    if (others)
        ms_buffer_add_format(&sentence->text, " and %zu other%s", others, ms_plural(others));
    add_verb(sentence, sentence->hang->steps.items, others);
}

static void add_stop(struct sentence *sentence)
{
    const struct ms_hang *hang = sentence->hang;
    const struct ms_hang_step *stopped = hang->steps.items;
    add_actor(sentence, stopped);
    if (hang->tracer)
        ms_buffer_add_format(&sentence->text, " is stopped by its tracer, %d", hang->tracer);
    else
        add(sentence, " is stopped by a signal");
    if (hang->steps.count > 1) {
        add(sentence, ", while ");
        add_actor(sentence, stopped + 1);
        add_verb(sentence, stopped + 1, false);
        if (stopped[1].need == MS_NEEDS_POOL_RESULT ||
            stopped[1].need == MS_NEEDS_PROCESS_EXECUTOR) {
            add(sentence, "a result from its pool");
        } else {
            add_need(sentence, stopped + 1);
            add(sentence, "that process");
        }
    }
    if (!hang->tracer)
        ms_buffer_add_format(&sentence->text, "; `kill -CONT %d` lets it go on", stopped->pid);
}

static void add_dead_child(struct sentence *sentence)
{
    const struct ms_hang *hang = sentence->hang;
    add(sentence, hang->steps.items[0].need == MS_NEEDS_TASK_DONE
                      ? "the unfinished tasks of a queue whose living readers are all idle; "
                      : "data from a queue or a pipe whose living writers are all idle; ");
    if (hang->dead_child)
        ms_buffer_add_format(&sentence->text, "its child %d", hang->dead_child);
    else
        add(sentence, "one of its children");
    add(sentence, " has died, probably with the task");
}

const char *ms_way_out_words(enum ms_way_out way_out)
{
    static const char *const words[] = {
        [MS_WAY_OUT_NONE] = "",
        [MS_WAY_OUT_ALARM] = "; SIGALRM is handled, so an alarm may yet end the wait",
        [MS_WAY_OUT_CANCEL] = "; another thread may yet cancel the future",
    };
    return words[way_out];
}

/* Returns the kind of the verdict. */
static const char *add_hang(struct sentence *sentence)
{
    const struct ms_hang_step *first = sentence->hang->steps.items;
    if (sentence->hang->kind != MS_HANG_CYCLE && sentence->hang->kind != MS_HANG_STOPPED)
        add_waiters(sentence);
    switch (sentence->hang->kind) {
    case MS_HANG_CYCLE:
        add_cycle(sentence);
        return "deadlock";
    case MS_HANG_EXECUTOR:
        ms_buffer_add_format(&sentence->text,
                             sentence->hang->steps.count > 1
                                 ? "%ss in the queue of their own %s, which has no other worker"
                                 : "a %s in the queue of its own %s, which has no other worker",
                             first->awaits_pool ? "task" : "future",
                             first->awaits_pool ? "ThreadPool" : "executor");
        return "deadlock";
    case MS_HANG_LOOP:
        add(sentence, "a coroutine that only its own event loop can run, so the loop is blocked");
        if (first->has_timeout || !sentence->hang->way_out)
            add(sentence, first->has_timeout ? " until the wait times out" : " for good");
        return "blocked loop";
    case MS_HANG_LOST_RESULT:
        add(sentence, "a result from a pool whose workers are all idle; a worker has probably died "
                      "with the task, and multiprocessing.Pool does not notice that");
        return "lost result";
    case MS_HANG_NO_WRITER:
        add(sentence,
            first->need == MS_NEEDS_TASK_DONE
                ? "the unfinished tasks of a queue that no other living process can read; "
                  "its worker has probably died"
                : "an item from a queue or a pipe that no other living process can write to; "
                  "the sender has probably died");
        return "lost result";
    case MS_HANG_DEAD_CHILD:
        add_dead_child(sentence);
        return "lost result";
    case MS_HANG_HOLDER_ENDED:
        if (first->need == MS_NEEDS_PROCESS_LOCK)
            add(sentence, "a multiprocessing lock that no living process seems to hold; its holder "
                          "has probably died");
        else
            ms_buffer_add_format(&sentence->text, "%s held by a thread that has ended",
                                 ms_wait_object(first->kind));
        return "abandoned lock";
    case MS_HANG_HELD_ACROSS_FORK:
        add(sentence, "a Lock that no thread of the process seems to hold; another thread probably "
                      "held it at the fork, which copies a lock but not its holder");
        return "abandoned lock";
    case MS_HANG_STOPPED:
        break;
    }
    add_stop(sentence);
    return "stopped process";
}

struct ms_verdict_line ms_hang_verdict(const struct ms_hang *hang)
{
    struct ms_verdict_line line = {.is_inferred = hang->is_inferred};
    struct ms_map seen = {0};
    ms_vec_each(step, &hang->steps) {
        ms_vec_push(&line.threads, step->tid);
        if (!ms_map_put(&seen, (uint64_t)step->pid)->number++)
            ms_vec_push(&line.processes, step->pid);
    }
    bool is_among_threads = hang->kind == MS_HANG_LOOP || hang->kind == MS_HANG_EXECUTOR ||
                            (hang->kind == MS_HANG_CYCLE && seen.count == 1);
    struct sentence sentence = {.hang = hang,
                                .names_processes = !is_among_threads || hang->is_elsewhere};
    if (!sentence.names_processes)
        ms_vec_free(&line.processes);
    line.kind = add_hang(&sentence);
    add(&sentence, ms_way_out_words(hang->way_out));
    line.text = ms_finish_text(&sentence.text);
    ms_map_free(&seen);
    return line;
}
