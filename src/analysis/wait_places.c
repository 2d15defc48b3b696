#include "memspy/analysis/wait_places.h"

#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/profile/origin.h"

#define ANY_DEPTH SIZE_MAX

static const struct place {
    enum ms_place_kind kind;
    const char *function;
    const char *file;
    size_t depth; /* the most frames between it and the wait */
} places[] = {
    {MS_PLACE_IDLE, "_run_once", "/asyncio/base_events.py", 1},
    {MS_PLACE_IDLE, "run", "/asyncio/runners.py", 0},
    {MS_PLACE_IDLE, "serve_forever", "/socketserver.py", 1},
    {MS_PLACE_IDLE, "handle_one_request", "/http/server.py", 2},
    {MS_PLACE_IDLE, "accept", "/socket.py", 0},
    {MS_PLACE_IDLE, "_worker", "/concurrent/futures/thread.py", 0},
    {MS_PLACE_IDLE, "_feed", "/multiprocessing/queues.py", 1},
    {MS_PLACE_IDLE, "_wait_for_updates", "/multiprocessing/pool.py", 2},
    {MS_PLACE_IDLE, "_handle_tasks", "/multiprocessing/pool.py", 0},
    {MS_PLACE_IDLE, "_handle_results", "/multiprocessing/pool.py", 3},
    {MS_PLACE_IDLE, "wait_result_broken_or_wakeup", "/concurrent/futures/process.py", 2},
    {MS_PLACE_IDLE, "run", "/gevent/hub.py", 2},
    {MS_PLACE_IDLE, "sleep", "/gunicorn/arbiter.py", 0},
    {MS_PLACE_IDLE, "wait_for_signals", "/gunicorn/arbiter.py", 0},
    {MS_PLACE_IDLE, "wait", "/gunicorn/workers/sync.py", 0},
    {MS_PLACE_IDLE, "run", "/gunicorn/workers/gthread.py", 2},
    {MS_PLACE_IDLE, "handler_thread", "/waitress/task.py", 1},
    {MS_PLACE_IDLE, "receive", "/billiard/pool.py", ANY_DEPTH},
    {MS_PLACE_IDLE, "drain_events", "/kombu/transport/virtual/base.py", 0},
    {MS_PLACE_IDLE, "create_loop", "/kombu/asynchronous/hub.py", 1},
    {MS_PLACE_REQUEST, "handle_request", "/gunicorn/workers/sync.py", ANY_DEPTH},
    {MS_PLACE_REQUEST, "handle_request", "/gunicorn/workers/gthread.py", ANY_DEPTH},
    {MS_PLACE_REQUEST, "wsgi_app", "/flask/app.py", ANY_DEPTH},
    {MS_PLACE_REQUEST, "_get_response", "/django/core/handlers/base.py", ANY_DEPTH},
    {MS_PLACE_REQUEST, "run_endpoint_function", "/fastapi/routing.py", ANY_DEPTH},
    {MS_PLACE_REQUEST, "handle_one_request", "/http/server.py", ANY_DEPTH},
    {MS_PLACE_REQUEST, "trace_task", "/celery/app/trace.py", ANY_DEPTH},
};

/* From 3.11 a method's name starts with its class. */
static bool is_at(const struct ms_frame *frame, const struct place *place)
{
    const char *dot = strrchr(frame->function, '.');
    return (!place->function || strcmp(dot ? dot + 1 : frame->function, place->function) == 0) &&
           ms_ends_with(frame->file ?: "", place->file);
}

/* Returns the kind of a wait in the standard library, by the call that other code made into it. */
static enum ms_place_kind kind_of_primitive(const struct ms_profile *profile, const ms_ids *frames)
{
    static const struct place primitives[] = {
        {MS_PLACE_QUEUE, "get", "/queue.py", 0},
        {MS_PLACE_QUEUE, "get", "/multiprocessing/queues.py", 0},
        {MS_PLACE_CHILD, NULL, "/subprocess.py", 0},
        {MS_PLACE_PRIMITIVE, NULL, "/threading.py", 0},
        {MS_PLACE_PRIMITIVE, NULL, "/queue.py", 0},
        {MS_PLACE_PRIMITIVE, NULL, "/selectors.py", 0},
        {MS_PLACE_PRIMITIVE, NULL, "/popen_fork.py", 0},
        {MS_PLACE_PRIMITIVE, NULL, "/multiprocessing/connection.py", 0},
        {MS_PLACE_PRIMITIVE, NULL, "/multiprocessing/synchronize.py", 0},
    };
    enum ms_place_kind kind = MS_PLACE_UNKNOWN;
    for (size_t depth = frames->count; depth-- > 0;) {
        size_t i = 0;
        while (i < MS_COUNT(primitives) &&
               !is_at(&profile->frames.items[frames->items[depth]], &primitives[i]))
            i++;
        if (i == MS_COUNT(primitives))
            break;
        kind = primitives[i].kind;
    }
    return kind;
}

/* Once the user's own code has been called, a thread no longer waits for work. */
enum ms_place_kind ms_place_kind_of(const struct ms_profile *profile, const ms_ids *frames)
{
    bool is_in_own_code = false;
    for (size_t depth = 0; depth < frames->count; depth++) {
        const struct ms_frame *frame = &profile->frames.items[*(ms_vec_last(frames) - depth)];
        if (ms_is_import_machinery(frame))
            return MS_PLACE_IMPORT;
        for (const struct place *place = places; place < places + MS_COUNT(places); place++) {
            if (depth <= place->depth && !(is_in_own_code && place->kind == MS_PLACE_IDLE) &&
                is_at(frame, place))
                return place->kind;
        }
        is_in_own_code |= ms_frame_origin(frame) == MS_ORIGIN_USER;
    }
    return kind_of_primitive(profile, frames);
}
