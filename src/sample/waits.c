#include "memspy/sample/waits.h"

#include "memspy/base/clock.h"
#include "memspy/base/file.h"
#include "memspy/base/text.h"
#include "memspy/target/libc_file.h"
#include "memspy/target/process_tree.h"

/* Stack words to search for the caller. libc's own frames for a wait are no larger. */
#define WORDS_TO_SEARCH 32
/* A wait whose caller is not found in so many looks has one that memspy does not know. */
#define LOOKS_MAX 4
/*
 * A thread that was in a fragile call (one that a signal breaks) this recently may be in the next
 * one by now. For one that has made longer breaks between such calls, twice its longest counts.
 */
#define FRAGILE_HOLD_TIME MS_SECOND
/*
 * So many ignored signals in a row, each within the gap, are frequent. They cannot be seen while
 * their receiver is left alone, so they are taken to go on for the hold time. That doubles if they
 * are back at once.
 */
#define FREQUENT_SIGNALS 4
#define FREQUENT_SIGNAL_GAP (20 * MS_MILLISECOND)
#define SIGNALS_HOLD_TIME MS_SECOND

/* What a signal does to a wait. */
enum verdict {
    SURVIVES,
    BREAKS,
    NO_CALLER
};

/* Finds libc's functions that wait, and that a signal can fail with EINTR. */
static void find_wait_functions(struct ms_sampled_process *sampled)
{
    static const char *const names[MS_WAIT_FUNCTION_COUNT] = {
        "epoll_wait", "epoll_pwait", "read", "recv", "recvfrom", "recvmsg", "accept", "accept4"};
    struct ms_reader *reader = &sampled->process.reader;
    ms_vec_each(mapping, &sampled->modules.maps.mappings) {
        struct ms_image image;
        if (!ms_is_libc_file(mapping->path) ||
            !ms_image_locate(reader, &sampled->modules.maps, mapping, &image))
            continue;
        struct ms_exports exports = ms_exports_read(reader, &image);
        for (size_t i = 0; i < MS_COUNT(names); i++) {
            const Elf64_Sym *symbol = ms_exports_symbol(&exports, names[i]);
            sampled->wait_functions[i] = symbol ? symbol->st_value + image.bias : 0;
        }
        ms_exports_free(&exports);
        if (sampled->wait_functions[0])
            return;
    }
}

static bool is_wait_function(struct ms_sampled_process *sampled, uint64_t address)
{
    if (!sampled->has_searched_libc)
        find_wait_functions(sampled);
    sampled->has_searched_libc = true;
    for (size_t i = 0; address && i < MS_WAIT_FUNCTION_COUNT; i++) {
        if (sampled->wait_functions[i] == address)
            return true;
    }
    return false;
}

/* CPython, and the loops of uvloop, gevent, gRPC, torch and polars (tokio), wait again after EINTR.
 */
static bool always_retries(const struct ms_sampled_process *sampled, const struct ms_mapping *code)
{
    static const char *const prefixes[] = {"select.",       "_socket.",       "loop.cpython",
                                           "libuv.",        "corecext.",      "cygrpc.",
                                           "libtorch_cpu.", "_polars_runtime"};
    for (size_t i = 0; i < MS_COUNT(prefixes); i++) {
        if (ms_starts_with(ms_basename(code->path), prefixes[i]))
            return true;
    }
    return ms_range_holds(sampled->python.runtime.code, code->start);
}

/*
 * Returns the mapping of the code that called libc's wait function, or NULL. A sleeper shows too
 * few registers to be unwound, so its stack is scanned for the return address.
 */
static const struct ms_mapping *find_caller(struct ms_sampled_process *sampled, uint64_t sp)
{
    struct ms_reader *reader = &sampled->process.reader;
    uint64_t words[WORDS_TO_SEARCH];
    if (!ms_peek(reader, sp, words, sizeof(words)))
        return NULL;
    for (size_t i = 0; i < MS_COUNT(words); i++) {
        uint64_t address = ms_arch_strip_signature(words[i]);
        const struct ms_mapping *code = ms_maps_find(&sampled->modules.maps, address);
        if (code && code->executable &&
            is_wait_function(sampled, ms_arch_call_target(reader, address)))
            return code;
    }
    return NULL;
}

static enum verdict judge_by_caller(struct ms_sampled_process *sampled,
                                    const struct ms_syscall *call, uint64_t sp)
{
    if (!ms_syscall_is(call, MS_SYSCALL_FRAGILE) || ms_syscall_may_fall_short(call))
        return BREAKS;
    const struct ms_mapping *caller = find_caller(sampled, sp);
    return !caller ? NO_CALLER : always_retries(sampled, caller) ? SURVIVES : BREAKS;
}

bool ms_wait_is_retried(struct ms_sampled_process *sampled, const struct ms_syscall *call,
                        uint64_t sp)
{
    return judge_by_caller(sampled, call, sp) == SURVIVES;
}

/* Judges a wait by its kernel function (wchan), since only a process's owner may see its calls. */
static bool sleeps_in_function_that_resumes(const struct ms_sampled_thread *thread)
{
    static const char *const names[] = {"futex",   "nanosleep", "poll_schedule", "do_select",
                                        "do_poll", "pipe_read", "do_wait",       "signal_stop"};
    const struct ms_process *process = &thread->sampled->process;
    struct ms_task_path path = ms_process_task_path(process, thread->task.tid, "wchan");
    ms_autofree char *name = ms_read_file(process->tasks, path.text, MS_PAGE_SIZE, NULL);
    for (size_t i = 0; name && i < MS_COUNT(names); i++) {
        if (strstr(name, names[i]))
            return true;
    }
    return false;
}

/* Reading a pipe or an event is safe: only a socket has a timeout, and only a file has a server. */
static bool reads_pipe_or_event(const struct ms_sampled_thread *thread,
                                const struct ms_syscall *call)
{
    if (!ms_syscall_is(call, MS_SYSCALL_READS))
        return false;
    ms_autofree char *name = ms_format("fd/%d", (int)call->arguments[0]);
    ms_autofree char *file = ms_process_read_link(&thread->sampled->process, name);
    return file && (ms_starts_with(file, "pipe:") || ms_starts_with(file, "anon_inode:"));
}

static enum verdict judge(struct ms_sampled_thread *thread, const struct ms_task_view *view)
{
    struct ms_sampled_process *sampled = thread->sampled;
    const struct ms_syscall *call = &view->call;
    if (view->state != MS_TASK_BLOCKED)
        return SURVIVES;
    if (!ms_regs_have(&view->regs, MS_REG_SP))
        return sleeps_in_function_that_resumes(thread) ? SURVIVES : BREAKS;
    if (call->number == MS_NO_SYSCALL || ms_syscall_is(call, MS_SYSCALL_RESUMES))
        return SURVIVES;
    if (!ms_syscall_is(call, MS_SYSCALL_FRAGILE))
        return ms_fuse_is_writable(&sampled->fuse, &sampled->process) ? BREAKS : SURVIVES;
    return reads_pipe_or_event(thread, call)
               ? SURVIVES
               : judge_by_caller(sampled, call, view->regs.value[MS_REG_SP]);
}

bool ms_thread_survives_signal(struct ms_sampled_thread *thread, struct ms_task_view *view)
{
    struct ms_modules *modules = &thread->sampled->modules;
    enum verdict verdict = judge(thread, view);
    /*
     * The thread may have woken since @view was read, and overwritten the return address. Or the
     * caller may have been loaded since the map was read.
     */
    for (int looks = 1; verdict == NO_CALLER && looks < LOOKS_MAX; looks++) {
        if (ms_now() - modules->refreshed_at > MS_SECOND)
            ms_modules_refresh(modules, false);
        ms_task_read_state(&thread->task, view);
        verdict = judge(thread, view);
    }
    return verdict == SURVIVES;
}

static bool blocks_ignored_signals(const struct ms_sampled_thread *thread)
{
    struct ms_status status;
    return ms_task_status(&thread->task, &status) == 0 &&
           !(ms_status_discarded_signals(&status) & ~status.blocked_signals);
}

bool ms_is_in_fragile_call(struct ms_sampled_thread *thread, uint64_t now)
{
    if (thread->ended)
        return false;
    if (!thread->asleep || !thread->sleep_is_judged) {
        struct ms_task_view view = thread->view;
        if (!thread->asleep)
            ms_task_read_state(&thread->task, &view);
        thread->sleep_is_fragile =
            !ms_thread_survives_signal(thread, &view) && !blocks_ignored_signals(thread);
        thread->sleep_is_judged = thread->asleep;
    }
    if (thread->sleep_is_fragile) {
        uint64_t last_seen = thread->fragile_until - thread->fragile_hold;
        uint64_t pause = thread->fragile_until && now > last_seen ? now - last_seen : 0;
        thread->fragile_hold = MS_MAX(MS_MAX(thread->fragile_hold, FRAGILE_HOLD_TIME), 2 * pause);
        thread->fragile_until = now + thread->fragile_hold;
    }
    return now < thread->fragile_until;
}

static size_t count_fragile_threads(struct ms_sampled_process *sampled, uint64_t now)
{
    size_t count = 0;
    if (sampled->parked.are_still) {
        ms_vec_each(thread, &sampled->parked.others)
            count += ms_is_in_fragile_call(*thread, now);
        return count;
    }
    ms_map_each(entry, &sampled->threads)
        count += ms_is_in_fragile_call(entry->pointer, now);
    return count;
}

bool ms_count_ignored_signal(struct ms_sampled_process *sampled, uint64_t now)
{
    __auto_type signals = &sampled->ignored_signals;
    signals->in_a_row = now - signals->last_at < FREQUENT_SIGNAL_GAP ? signals->in_a_row + 1 : 1;
    signals->last_at = now;
    if (signals->in_a_row < FREQUENT_SIGNALS || now < signals->frequent_until ||
        sampled->threads.count < 2)
        return false;
    bool is_back_at_once = now - signals->frequent_until < SIGNALS_HOLD_TIME;
    signals->hold = is_back_at_once ? 2 * signals->hold : SIGNALS_HOLD_TIME;
    signals->frequent_until = now + signals->hold;
    return true;
}

bool ms_pause_endangers_sibling(struct ms_sampled_thread *thread, uint64_t now)
{
    struct ms_sampled_process *sampled = thread->sampled;
    if (sampled->threads.count < 2)
        return false;
    if (sampled->fragile_counted_at != now) {
        sampled->fragile_counted_at = now;
        sampled->fragile_threads = count_fragile_threads(sampled, now);
    }
    return (sampled->fragile_threads > (now < thread->fragile_until) ||
            now < sampled->ignored_signals.frequent_until) &&
           ms_thread_gets_process_signals(sampled->process.pid, thread->task.tid);
}
