#include "memspy/memory/waits.h"

#include "memspy/base/clock.h"
#include "memspy/base/text.h"

/* libc's own frames for a wait are no larger. */
#define WORDS_TO_SEARCH 32

static bool is_wait_function(const struct ms_libc *libc, uint64_t address)
{
    for (size_t i = MS_LIBC_FIRST_WAIT; address && i < MS_LIBC_FUNCTION_COUNT; i++) {
        if (libc->functions[i].start == address)
            return true;
    }
    return false;
}

/* CPython and the event loops behind uvloop and gevent work out the time left, and wait again. */
static bool always_retries(const struct ms_hunt *hunt, const struct ms_mapping *code)
{
    static const char *const prefixes[] = {"select.", "_socket.", "loop.cpython", "libuv.",
                                           "corecext."};
    for (size_t i = 0; i < MS_COUNT(prefixes); i++) {
        if (ms_starts_with(ms_basename(code->path), prefixes[i]))
            return true;
    }
    return ms_range_holds(hunt->subject->python.runtime.code, code->start);
}

/* A sleeper shows too few registers to be unwound, so its caller is searched for. */
bool ms_wait_is_retried(struct ms_hunt *hunt, const struct ms_syscall *call, uint64_t sp)
{
    uint64_t words[WORDS_TO_SEARCH];
    if (ms_syscall_may_fall_short(call) || !ms_peek(ms_hunt_reader(hunt), sp, words, sizeof(words)))
        return false;
    for (size_t i = 0; i < MS_COUNT(words); i++) {
        const struct ms_mapping *code = ms_maps_find(&hunt->subject->modules.maps, words[i]);
        if (code && code->executable &&
            is_wait_function(&hunt->survey.libc,
                             ms_arch_call_target(ms_hunt_reader(hunt), words[i])))
            return always_retries(hunt, code);
    }
    return false;
}

bool ms_wait_may_be_held(struct ms_hunt *hunt, const struct ms_task_view *view)
{
    if (!ms_regs_have(&view->regs, MS_REG_SP))
        return false;
    uint64_t sp = view->regs.value[MS_REG_SP];
    if (!ms_syscall_is(&view->call, MS_SYSCALL_FRAGILE) ||
        ms_wait_is_retried(hunt, &view->call, sp))
        return true;
    /* The caller may have been loaded since the map was read. */
    struct ms_modules *modules = &hunt->subject->modules;
    return ms_now() - modules->refreshed_at > MS_SECOND && ms_modules_refresh(modules, false) &&
           ms_wait_is_retried(hunt, &view->call, sp);
}
