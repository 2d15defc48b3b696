#include "memspy/sample/calling_thread.h"

#include <string.h>

#include "memspy/base/text.h"
#include "memspy/target/libc_file.h"

/* Stack words to search for a return address in an extension, above the frames of a libc wait. */
#define WORDS_TO_SEARCH 96
/* The most threads whose stacks are read for one sample. */
#define CANDIDATES_MAX 64

bool ms_copy_python_stack(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    struct ms_error ignored;
    if (!ms_thread_identify(thread))
        return false;
    int result = ms_stack_copy_take(&tick_context->python_copy, thread, &(struct ms_regs){0},
                                    &(struct ms_syscall){.number = MS_NO_SYSCALL}, true, &ignored);
    ms_stack_copy_learn(&tick_context->python_copy, thread);
    return result == 0;
}

bool ms_charge_copied_thread(struct ms_stack_copy *copy, struct ms_sampled_thread *thread,
                             struct ms_page_sample *sample)
{
    struct ms_reading reading;
    struct ms_error ignored;
    if (ms_stack_copy_decode(copy, thread, &reading, &ignored) < 0)
        return false;
    sample->place = (uint64_t)thread->sampled->process.pid;
    for (size_t i = 0; i < reading.trace->count; i++) {
        const struct ms_entry *entry = &reading.trace->entries[i];
        if (entry->kind == MS_ENTRY_PYTHON)
            sample->place =
                ms_hash_pair(sample->place, ms_hash_pair(entry->function->key, entry->place));
    }
    ms_thread_update_name(thread, &copy->cache);
    sample->thread = ms_thread_label_share(thread->label);
    sample->trace = reading.trace;
    return true;
}

/* Whether @code is a library other than the interpreter, its standard modules and the C library. */
static bool is_extension(const struct ms_sampled_process *sampled, const struct ms_mapping *code)
{
    static const char *const prefixes[] = {"libpthread", "ld-"};
    if (!code || !code->executable || !code->inode || strstr(code->path, "/lib-dynload/") ||
        ms_is_libc_file(code->path) || ms_range_holds(sampled->python.runtime.code, code->start))
        return false;
    for (size_t i = 0; i < MS_COUNT(prefixes); i++) {
        if (ms_starts_with(ms_basename(code->path), prefixes[i]))
            return false;
    }
    return true;
}

enum likelihood {
    NOT_A_CALLER,
    IN_AN_EXTENSION,
    IN_THE_LIBRARY,
};

/* A sleeper shows too few registers to be unwound, so its stack is scanned for return addresses. */
static enum likelihood judge_sleeper(struct ms_sampled_process *sampled, uint64_t sp,
                                     const struct ms_mapping *library)
{
    uint64_t words[WORDS_TO_SEARCH];
    enum likelihood best = NOT_A_CALLER;
    if (!ms_peek(&sampled->process.reader, sp, words, sizeof(words)))
        return best;
    for (size_t i = 0; i < MS_COUNT(words); i++) {
        const struct ms_mapping *code = ms_maps_find(&sampled->modules.maps, words[i]);
        if (!is_extension(sampled, code))
            continue;
        if (library && code->inode == library->inode)
            return IN_THE_LIBRARY;
        best = IN_AN_EXTENSION;
    }
    return best;
}

static enum likelihood judge(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                             const struct ms_mapping *library)
{
    struct ms_task_view view;
    const struct ms_stack_copy *copy = &tick_context->python_copy;
    ms_task_read_state(&thread->task, &view);
    if (view.state == MS_TASK_GONE || !ms_copy_python_stack(tick_context, thread) ||
        !copy->python.frames.count)
        return NOT_A_CALLER;
    if (view.state == MS_TASK_RUNNING)
        return copy->activity.attached ? NOT_A_CALLER : IN_AN_EXTENSION;
    return ms_regs_have(&view.regs, MS_REG_SP)
               ? judge_sleeper(thread->sampled, view.regs.value[MS_REG_SP], library)
               : NOT_A_CALLER;
}

bool ms_charge_calling_thread(struct ms_tick_context *tick_context,
                              struct ms_sampled_thread *worker, uint64_t pc,
                              struct ms_page_sample *sample)
{
    struct ms_sampled_process *sampled = worker->sampled;
    /* The library may have been loaded since the map was read. */
    if (ms_now() - sampled->modules.refreshed_at > MS_SECOND)
        ms_modules_refresh(&sampled->modules, false);
    const struct ms_mapping *found = ms_maps_find(&sampled->modules.maps, pc);
    struct ms_mapping library = found ? *found : (struct ms_mapping){0};
    struct ms_sampled_thread *best = NULL;
    enum likelihood best_likelihood = NOT_A_CALLER;
    size_t candidates = 0;
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread == worker || thread->ended || !ms_thread_identify(thread))
            continue;
        ms_state_owner_update(&thread->owner, &sampled->python.states);
        /* A caller has run at some time since the recording began, unless its call is older. */
        bool is_worth_reading = thread->owner.states.count &&
                                (thread->last_ran_at || sampled->threads.count <= CANDIDATES_MAX);
        if (!is_worth_reading || candidates++ >= CANDIDATES_MAX)
            continue;
        enum likelihood likelihood = judge(tick_context, thread, found ? &library : NULL);
        if (likelihood > best_likelihood ||
            (best && likelihood == best_likelihood && thread->last_ran_at > best->last_ran_at)) {
            best = thread;
            best_likelihood = likelihood;
        }
    }
    return best && ms_copy_python_stack(tick_context, best) &&
           ms_charge_copied_thread(&tick_context->python_copy, best, sample);
}
