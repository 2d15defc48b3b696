#include "memspy/report/dump_words.h"

#include <inttypes.h>

#include "memspy/base/text.h"

#define DESCRIPTORS_SHOWN 4
#define PEERS_SHOWN 4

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

const char *ms_wait_object(enum ms_wait_kind kind)
{
    return waits[kind].object;
}

const char *ms_child_state_name(const struct ms_child *child)
{
    return child->exit_status >= 0             ? "ended"
           : ms_is_stopped_state(child->state) ? "stopped"
           : child->state == 'R'               ? "running"
                                               : "idle";
}

const char *ms_channel_state(const struct ms_named_descriptor *descriptor)
{
    return !descriptor->channel || !descriptor->wants ? NULL
           : descriptor->wants & MS_WANTS_ROOM        ? "full"
                                                      : "empty";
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

char *ms_finish_text(ms_buffer *text)
{
    ms_vec_push(text, '\0');
    return (char *)text->items;
}

void ms_add_thread_name(ms_buffer *text, const struct ms_explanation *explanation, pid_t tid)
{
    const struct ms_explained_thread *thread = ms_explained_thread(explanation, tid);
    if (thread && thread->sample.thread->name)
        ms_buffer_add_format(text, "\"%s\" (%d)", thread->sample.thread->name, tid);
    else
        ms_buffer_add_format(text, "thread %d", tid);
}

static bool is_only_own(const struct ms_peers *peers, pid_t pid)
{
    ms_vec_each(peer, &peers->list) {
        if (peer->pid != pid)
            return false;
    }
    return true;
}

/* Adds "process 7 [cat]" or "this process and processes 7 [cat], 8 [cat]", after @prefix. */
static void add_processes(ms_buffer *text, const char *prefix, const struct ms_peers *peers,
                          pid_t own)
{
    struct ms_map seen = {0};
    ms_buffer others = {0};
    size_t count = 0;
    ms_vec_each(peer, &peers->list) {
        if (!ms_map_put(&seen, (uint64_t)peer->pid)->number++ && peer->pid != own &&
            count++ < PEERS_SHOWN)
            ms_buffer_add_format(&others, "%s%d [%s]", count > 1 ? ", " : "", peer->pid,
                                 peer->name);
    }
    ms_buffer_add_text(text, seen.count ? prefix : "");
    ms_buffer_add_text(text, count ? count > 1 ? "processes " : "process " : "");
    ms_buffer_add(text, others.items, others.count);
    if (count > PEERS_SHOWN)
        ms_buffer_add_format(text, " and %zu more", count - PEERS_SHOWN);
    if (seen.count > count)
        ms_buffer_add_text(text, count ? " and this process" : "this process");
    ms_vec_free(&others);
    ms_map_free(&seen);
}

/* Every event loop has an empty channel to itself, which is not worth a word. */
static void add_descriptor(ms_buffer *text, pid_t pid, const struct ms_named_descriptor *descriptor)
{
    const char *state = ms_channel_state(descriptor);
    bool is_full = descriptor->wants & MS_WANTS_ROOM;
    ms_buffer_add_format(text, "fd %d", descriptor->number);
    if (!descriptor->target)
        return;
    ms_buffer_add_format(text, " (%s", descriptor->target);
    if (is_full || !is_only_own(&descriptor->peers, pid)) {
        ms_buffer_add_format(text, "%s%s", state ? ", " : "", state ?: "");
        add_processes(text, ", its other end in ", &descriptor->peers, pid);
    }
    ms_buffer_add_text(text, ")");
}

static void add_call(ms_buffer *text, pid_t pid, const struct ms_wait *wait)
{
    const struct ms_call_description *call = &wait->call;
    size_t shown = MS_MIN(call->descriptors.count, DESCRIPTORS_SHOWN);
    bool names_child = wait->need == MS_NEEDS_EXIT && call->child != MS_ANY_CHILD;
    ms_buffer_add_format(text, "in %s", call->name);
    if (call->object && !names_child)
        ms_buffer_add_format(text, " %s", call->object);
    for (size_t i = 0; i < shown && !names_child; i++) {
        ms_buffer_add_text(text, i ? ", " : " on ");
        add_descriptor(text, pid, &call->descriptors.items[i]);
    }
    if (shown < call->descriptor_count && !names_child)
        ms_buffer_add_format(text, " and %zu more", call->descriptor_count - shown);
    if (names_child)
        ms_buffer_add_format(text, " for process %d", wait->peers.list.items[0].pid);
    else if (wait->need == MS_NEEDS_EXIT)
        add_processes(text, ": ", &wait->peers, pid);
    if (wait->need == MS_NEEDS_FILE_LOCK)
        add_processes(text, ", locked by ", &wait->peers, pid);
}

/* Adds who must act for a wait on one of Python's objects to end, if that is not a lock's owner. */
static bool add_peers(ms_buffer *text, const struct ms_explanation *explanation, pid_t pid,
                      const struct ms_wait *wait)
{
    const struct ms_peer *first = wait->peers.list.items;
    switch (wait->need) {
    case MS_NEEDS_POOL_RESULT:
    case MS_NEEDS_PROCESS_EXECUTOR:
        add_processes(text, ", for a result from the pool of ", &wait->peers, pid);
        return true;
    case MS_NEEDS_THREAD_EXECUTOR:
        ms_buffer_add_format(text, ", for work of an executor with %zu worker%s",
                             wait->peers.list.count, ms_plural(wait->peers.list.count));
        return true;
    case MS_NEEDS_PROCESS_LOCK:
        if (first && first->pid == pid && first->tid) {
            ms_buffer_add_text(text, ", held by ");
            ms_add_thread_name(text, explanation, first->tid);
        } else {
            add_processes(text, ", held by ", &wait->peers, pid);
        }
        ms_buffer_add_text(text, first ? " (inferred from its count)" : "");
        return true;
    default:
        return false;
    }
}

static void add_owner(ms_buffer *text, const struct ms_explanation *explanation,
                      const struct ms_wait *wait, bool brief)
{
    bool is_future = wait->kind == MS_WAIT_FUTURE || wait->kind == MS_WAIT_EVENT;
    if (wait->kind == MS_WAIT_JOIN) {
        ms_buffer_add_text(text, wait->owner ? " " : " a thread");
    } else if (wait->kind == MS_WAIT_SHUTDOWN) {
        ms_buffer_add_text(text, wait->owner ? ", among them " : "");
    } else if (wait->owner || wait->owner_task || wait->has_owner_ended) {
        ms_buffer_add_format(text, "%s %s ", brief ? "" : ",",
                             wait->need == MS_NEEDS_LOOP ? "to be run by the event loop of"
                             : is_future                 ? "whose work is run by"
                                                         : "held by");
        if (wait->owner_task)
            ms_buffer_add_format(text, "the task \"%s\"%s", wait->owner_task,
                                 wait->owner ? " in the loop of " : "");
    }
    if (wait->owner)
        ms_add_thread_name(text, explanation, wait->owner);
    if (wait->outside_owner)
        ms_buffer_add_format(text, ", held by thread %d, which is not in this process",
                             wait->outside_owner);
    ms_buffer_add_text(text, wait->has_owner_ended ? "a thread that has ended" : "");
    ms_buffer_add_text(text, !wait->is_owner_inferred ? ""
                             : brief                  ? " (inferred)"
                                                      : " (inferred from its with block)");
}

static void add_wait(ms_buffer *text, const struct ms_explanation *explanation, pid_t pid,
                     const struct ms_wait *wait, bool brief)
{
    bool is_lock = wait->kind == MS_WAIT_LOCK || wait->kind == MS_WAIT_RLOCK;
    if (wait->kind == MS_WAIT_CALL) {
        add_call(text, pid, wait);
        return;
    }
    ms_buffer_add_format(text, "for %s", brief && is_lock ? "a lock" : waits[wait->kind].object);
    if (wait->module)
        ms_buffer_add_format(text, " of %s", wait->module);
    if (wait->address && !brief && wait->kind != MS_WAIT_IMPORT && wait->kind != MS_WAIT_JOIN)
        ms_buffer_add_format(text, " at 0x%" PRIx64, wait->address);
    if (wait->kind == MS_WAIT_JOIN || brief || !add_peers(text, explanation, pid, wait))
        add_owner(text, explanation, wait, brief);
    ms_buffer_add_text(text, wait->has_timeout ? ", with a timeout" : "");
}

void ms_add_brief_wait(ms_buffer *text, const struct ms_explanation *explanation,
                       const struct ms_wait *wait)
{
    add_wait(text, explanation, 0, wait, true);
}

char *ms_wait_text(const struct ms_explanation *explanation, pid_t pid, const struct ms_wait *wait)
{
    ms_buffer text = {0};
    if (!wait->kind)
        return NULL;
    add_wait(&text, explanation, pid, wait, false);
    return ms_finish_text(&text);
}
