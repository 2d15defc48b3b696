#include "memspy/python/event_loop.h"

#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"

/* CO_COROUTINE and CO_ASYNC_GENERATOR */
#define ASYNC_FLAGS 0x280
/* Searching sys.modules for gevent takes about a millisecond, so it is done this seldom. */
#define GEVENT_SEARCH_INTERVAL (5 * MS_SECOND)

/* Words of a Context object, after its header. */
enum {
    CONTEXT_PREVIOUS = 0,
    CONTEXT_IS_ENTERED = 3,
};

struct ms_thread_context ms_thread_context_of(const struct ms_layout *layout, uint64_t state,
                                              const struct ms_record *record)
{
    return (struct ms_thread_context){.state = state,
                                      .context = ms_record_u64(record, layout->state_context),
                                      .switches =
                                          ms_record_u64(record, layout->state_context_version)};
}

static bool is_function(const struct ms_python_frame *frame, const char *name, const char *file)
{
    return ms_function_is(frame->code->function, name, file);
}

static bool is_of_type(struct ms_objects objects, uint64_t object, const char *name)
{
    return ms_type_is_named(objects, ms_object_field(objects, object, objects.layout->object_type),
                            name);
}

/* Up to 3.12 the loop is in the state's dict, and up to 3.11 it is wrapped in a holder. */
uint64_t ms_running_loop(struct ms_objects objects, uint64_t state)
{
    const struct ms_layout *layout = objects.layout;
    uint64_t loop = ms_has(layout->state_loop)
                        ? ms_object_field(objects, state, layout->state_loop)
                        : ms_dict_get(objects, ms_object_field(objects, state, layout->state_dict),
                                      "__asyncio_running_event_loop__");
    if (loop && is_of_type(objects, loop, "_RunningLoopHolder"))
        loop = ms_object_slot(objects, loop, 0);
    return loop && ms_object_is(objects, loop, MS_TYPE_HAS_GC) ? loop : 0;
}

static bool has_coroutine(struct ms_objects objects, const struct ms_python_stack *stack)
{
    ms_vec_each(frame, &stack->frames) {
        if (ms_object_field(objects, frame->code_address, objects.layout->code_flags) & ASYNC_FLAGS)
            return true;
    }
    return false;
}

/*
 * Judges a loop that has no Python frames, as uvloop. A callback's context is entered on top of the
 * thread's own. A whole loop can run in such a context too, but then it is idle in epoll.
 */
static bool is_in_native_loops_callback(struct ms_objects objects, struct ms_callback_query query,
                                        struct ms_loop_history *history)
{
    uint64_t context = query.context.context;
    if (!context || (query.is_in_epoll && !has_coroutine(objects, query.stack)) ||
        !(int32_t)ms_object_slot(objects, context, CONTEXT_IS_ENTERED) ||
        !ms_object_slot(objects, context, CONTEXT_PREVIOUS))
        return false;
    if (history->switches != query.context.switches)
        history->has_running_loop = ms_running_loop(objects, query.context.state);
    history->switches = query.context.switches;
    return history->has_running_loop;
}

/* Each greenlet has a chain of frames of its own, which does not start where the program does. */
static bool is_in_gevents_greenlet(struct ms_objects objects, struct ms_callback_query query,
                                   struct ms_loop_history *history)
{
    const struct ms_python_frame *outermost = ms_vec_last(&query.stack->frames);
    if (!query.is_main_thread || is_function(outermost, "<module>", "") ||
        is_function(outermost, "_run_module_as_main", "") || ms_now() < history->next_gevent_search)
        return false;
    history->next_gevent_search = ms_now() + GEVENT_SEARCH_INTERVAL;
    uint64_t interpreter =
        ms_object_field(objects, query.context.state, objects.layout->state_interpreter);
    return ms_module_global(objects, interpreter, "gevent.hub", "Hub");
}

/* A worker thread has a hub only for its own calls. Its wait for a job holds up nothing. */
static bool is_threads_own_wait(const struct ms_python_frame *outermost, bool is_main_thread)
{
    const char *file = outermost->code->function->file;
    if (is_main_thread)
        return is_function(outermost, "_shutdown", "/threading.py");
    return ms_ends_with(file, "/gevent/threadpool.py") || ms_ends_with(file, "/threading.py");
}

bool ms_is_in_callback(struct ms_objects objects, struct ms_callback_query query,
                       struct ms_loop_history *history)
{
    const struct ms_python_frame *frames = query.stack->frames.items;
    size_t count = query.stack->frames.count;
    if (!count || query.context.switches <= MS_FIRST_CONTEXT_SWITCHES)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (is_function(&frames[i], "_run_once", "/asyncio/base_events.py"))
            return i && is_function(&frames[i - 1], "_run", "");
    }

    const struct ms_python_frame *outermost = &frames[count - 1];
    bool is_hub = is_function(outermost, "run", "/gevent/hub.py");
    history->runs_gevent =
        history->runs_gevent || is_hub || is_in_gevents_greenlet(objects, query, history);
    if (!history->runs_gevent)
        return is_in_native_loops_callback(objects, query, history);
    return is_hub ? !strstr(frames[0].code->function->file, "/gevent/")
                  : !is_threads_own_wait(outermost, query.is_main_thread);
}
