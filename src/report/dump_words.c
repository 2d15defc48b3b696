#include "memspy/report/dump_words.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/buffer.h"
#include "memspy/base/clock.h"
#include "memspy/report/label.h"

#define DESCRIPTORS_SHOWN 4
#define STRANDED_SHOWN 5

static const struct {
    const char *name;
    const char *object;
} waits[MS_WAIT_KIND_COUNT] = {
    [MS_WAIT_CALL] = {"syscall"},
    [MS_WAIT_GIL] = {"gil", "the GIL"},
    [MS_WAIT_LOCK] = {"lock", "a Lock"},
    [MS_WAIT_RLOCK] = {"rlock", "an RLock"},
    [MS_WAIT_MUTEX] = {"mutex", "a pthread mutex"},
    [MS_WAIT_IMPORT] = {"import", "the import lock"},
    [MS_WAIT_BUFFERED_FILE] = {"file-lock", "the lock of a buffered file"},
    [MS_WAIT_INNER_LOCK] = {"interpreter-lock", "a lock inside the interpreter"},
    [MS_WAIT_PROCESS_LOCK] = {"process-lock", "a lock or semaphore of multiprocessing"},
    [MS_WAIT_JOIN] = {"join", "the end of"},
    [MS_WAIT_SHUTDOWN] = {"shutdown", "the end of the threads that are not daemons"},
    [MS_WAIT_CONDITION] = {"condition", "a Condition"},
    [MS_WAIT_EVENT] = {"event", "an Event"},
    [MS_WAIT_SEMAPHORE] = {"semaphore", "a Semaphore"},
    [MS_WAIT_BARRIER] = {"barrier", "a Barrier"},
    [MS_WAIT_QUEUE_ITEM] = {"queue", "an item from a queue"},
    [MS_WAIT_QUEUE_ROOM] = {"queue", "room in a queue"},
    [MS_WAIT_QUEUE_DONE] = {"queue", "the unfinished tasks of a queue"},
    [MS_WAIT_FUTURE] = {"future", "a Future"},
};

const char *ms_wait_kind_name(enum ms_wait_kind kind)
{
    return waits[kind].name;
}

const char *ms_task_state_name(enum ms_async_state state)
{
    static const char *const names[] = {[MS_ASYNC_RUNNING] = "running",
                                        [MS_ASYNC_SUSPENDED] = "suspended",
                                        [MS_ASYNC_READY] = "ready",
                                        [MS_ASYNC_NEW] = "new",
                                        [MS_ASYNC_ABANDONED] = "abandoned"};
    return names[state];
}

static char *finish(ms_buffer *text)
{
    ms_vec_push(text, '\0');
    return (char *)text->items;
}

static void add_thread(ms_buffer *text, const struct ms_explanation *explanation, pid_t tid)
{
    const struct ms_explained_thread *thread = ms_explained_thread(explanation, tid);
    if (thread && thread->sample.thread->name)
        ms_buffer_add_format(text, "\"%s\" (%d)", thread->sample.thread->name, tid);
    else
        ms_buffer_add_format(text, "thread %d", tid);
}

static void add_call(ms_buffer *text, const struct ms_call_description *call)
{
    size_t shown = MS_MIN(call->descriptors.count, DESCRIPTORS_SHOWN);
    ms_buffer_add_format(text, "in %s%s%s", call->name, call->object ? " " : "",
                         call->object ?: "");
    for (size_t i = 0; i < shown; i++) {
        const struct ms_named_descriptor *descriptor = &call->descriptors.items[i];
        ms_buffer_add_format(text, "%s fd %d", i ? "," : " on", descriptor->number);
        if (descriptor->target)
            ms_buffer_add_format(text, " (%s)", descriptor->target);
    }
    if (shown < call->descriptor_count)
        ms_buffer_add_format(text, " and %zu more", call->descriptor_count - shown);
}

/* Describes @wait. @brief, for verdict lines, leaves out the address and the kind of lock. */
static void add_wait(ms_buffer *text, const struct ms_explanation *explanation,
                     const struct ms_wait *wait, bool brief)
{
    bool is_lock = wait->kind == MS_WAIT_LOCK || wait->kind == MS_WAIT_RLOCK;
    if (wait->kind == MS_WAIT_CALL) {
        add_call(text, &wait->call);
        return;
    }
    ms_buffer_add_format(text, "for %s", brief && is_lock ? "a lock" : waits[wait->kind].object);
    if (wait->module)
        ms_buffer_add_format(text, " of %s", wait->module);
    if (wait->kind == MS_WAIT_JOIN) {
        ms_buffer_add_text(text, wait->owner ? " " : " a thread");
    } else if (wait->kind == MS_WAIT_SHUTDOWN) {
        ms_buffer_add_text(text, wait->owner ? ", among them " : "");
    } else {
        if (wait->address && !brief && wait->kind != MS_WAIT_IMPORT)
            ms_buffer_add_format(text, " at 0x%" PRIx64, wait->address);
        if (wait->owner || wait->owner_task || wait->has_owner_ended)
            ms_buffer_add_text(text, brief ? " held by " : ", held by ");
        if (wait->owner_task)
            ms_buffer_add_format(text, "the task \"%s\"%s", wait->owner_task,
                                 wait->owner ? " in the loop of " : "");
    }
    if (wait->owner)
        add_thread(text, explanation, wait->owner);
    if (wait->outside_owner)
        ms_buffer_add_format(text, ", held by thread %d, which is not in this process",
                             wait->outside_owner);
    ms_buffer_add_text(text, wait->has_owner_ended ? "a thread that has ended" : "");
    ms_buffer_add_text(text, !wait->is_owner_inferred ? ""
                             : brief                  ? " (inferred)"
                                                      : " (inferred from its with block)");
    ms_buffer_add_text(text, wait->has_timeout ? ", with a timeout" : "");
}

char *ms_wait_text(const struct ms_explanation *explanation, const struct ms_wait *wait)
{
    ms_buffer text = {0};
    if (!wait->kind)
        return NULL;
    add_wait(&text, explanation, wait, false);
    return finish(&text);
}

/* Adds a verdict line made of the thread's name and @text, which it frees. */
static struct ms_verdict_line *add_line(const struct ms_explanation *explanation, const char *kind,
                                        pid_t tid, ms_buffer *text, ms_verdict_lines *ret)
{
    ms_buffer whole = {0};
    add_thread(&whole, explanation, tid);
    ms_buffer_add(&whole, text->items, text->count);
    ms_vec_free(text);
    ms_vec_push(ret, (struct ms_verdict_line){kind, finish(&whole)});
    ms_vec_push(&ms_vec_last(ret)->threads, tid);
    return ms_vec_last(ret);
}

static void add_signal(const struct ms_explanation *explanation, ms_verdict_lines *ret)
{
    const struct ms_core_signal *signal = &explanation->signal;
    bool is_fault = ms_core_signal_has_address(signal);
    ms_buffer text = {0};
    ms_buffer_add_format(&text, " took %s (%s)", signal->name, strsignal(signal->number));
    if (is_fault)
        ms_buffer_add_format(&text, " at address 0x%" PRIx64, signal->address);
    if (is_fault && signal->number == SIGSEGV && signal->code <= SEGV_ACCERR)
        ms_buffer_add_text(&text, signal->code == SEGV_MAPERR ? ", which is not mapped"
                                                              : ", which forbids that access");
    if (signal->sender && ms_explained_thread(explanation, signal->sender))
        ms_buffer_add_text(&text, ", raised by the process itself, as abort() and faulthandler do");
    else if (signal->sender)
        ms_buffer_add_format(&text, ", sent by process %d", signal->sender);
    add_line(explanation, "fatal signal", signal->tid, &text, ret);
}

static void add_deadlock(const struct ms_explanation *explanation, const char *kind,
                         const pid_t *tids, size_t count, ms_verdict_lines *ret)
{
    ms_buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        ms_buffer_add_text(&text, i ? ", which waits " : " waits ");
        add_wait(&text, explanation, &ms_explained_thread(explanation, tids[i])->wait, true);
    }
    struct ms_verdict_line *line = add_line(explanation, kind, tids[0], &text, ret);
    for (size_t i = 1; i < count; i++)
        ms_vec_push(&line->threads, tids[i]);
}

static void add_stall(const struct ms_explanation *explanation, ms_verdict_lines *ret)
{
    struct ms_stall stall = explanation->stall;
    const struct ms_explained_thread *holder = ms_explained_thread(explanation, stall.holder);
    ms_buffer text = {0};
    ms_buffer_add_text(&text, holder->sample.state & MS_STATE_IN_GC
                                  ? " holds the GIL in a collection"
                                  : " holds the GIL in a C call");
    if (stall.function) {
        ms_autofree char *label = ms_short_label(
            &(struct ms_frame){.line = stall.line, .function = stall.function, .file = stall.file},
            true);
        ms_buffer_add_format(&text, " from %s", label);
    }
    if (stall.watched)
        ms_buffer_add_format(&text, ", for %s at least", ms_duration_text(stall.watched).text);
    ms_buffer_add_format(&text, ", while %zu thread%s for it", stall.waiters,
                         stall.waiters == 1 ? " waits" : "s wait");
    add_line(explanation, "stall", stall.holder, &text, ret);
}

void ms_verdict_lines_add(const struct ms_explanation *explanation, ms_verdict_lines *ret)
{
    if (explanation->signal.number)
        add_signal(explanation, ret);
    ms_vec_each(cycle, &explanation->deadlocks)
        add_deadlock(explanation, "deadlock", cycle->items, cycle->count, ret);
    for (size_t i = 0; i < MS_MIN(explanation->stranded.count, STRANDED_SHOWN); i++)
        add_deadlock(explanation, "abandoned lock", &explanation->stranded.items[i], 1, ret);
    if (explanation->stall.holder)
        add_stall(explanation, ret);
}

void ms_verdict_lines_free(ms_verdict_lines *lines)
{
    ms_vec_each(line, lines) {
        free(line->text);
        ms_vec_free(&line->threads);
    }
    ms_vec_free(lines);
}
