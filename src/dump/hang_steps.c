#include "memspy/dump/hang_steps.h"

#include "memspy/dump/pools.h"

/* The innermost frames that are kept, among which the report chooses the line to name. */
#define FRAMES_MAX 64

static const char *object_of(const struct ms_wait *wait)
{
    if (wait->need == MS_NEEDS_FILE_LOCK)
        return wait->call.descriptors.items[0].target;
    ms_vec_each(descriptor, &wait->call.descriptors) {
        if (descriptor->channel)
            return descriptor->channel == MS_CHANNEL_PIPE ? "pipe" : "Unix socket";
    }
    return wait->module;
}

struct ms_hang_step ms_hang_step_of(const struct ms_waiter *waiter)
{
    const struct ms_explained_thread *thread = waiter->thread;
    const struct ms_thread_label *label = thread->sample.thread;
    const ms_places *places = ms_places_of(thread);
    const char *object = object_of(&thread->wait);
    struct ms_hang_step step = {
        .pid = waiter->process->pid,
        .tid = label->tid,
        .thread_name = label->name ? ms_strdup(label->name) : NULL,
        .program = waiter->process->sampled->has_python ? NULL : ms_strdup(label->kernel_name),
        .kind = thread->wait.kind,
        .need = thread->wait.need,
        .object = object ? ms_strdup(object) : NULL,
        .is_inferred = waiter->is_inferred,
        .has_timeout = thread->wait.has_timeout,
        .awaits_pool = thread->wait.helpers.count && thread->wait.need != MS_NEEDS_PROCESS_EXECUTOR,
        .feeds_queue = ms_is_queue_feeder(thread)};
    size_t first = ms_first_own_place(places);
    for (size_t i = MS_MAX(first, places->count - MS_MIN(places->count, FRAMES_MAX));
         i < places->count; i++) {
        const struct ms_place *place = &places->items[i];
        ms_vec_push(&step.frames,
                    (struct ms_hang_frame){.function = ms_strdup(place->function->name),
                                           .file = ms_strdup(place->function->file),
                                           .line = place->line});
    }
    return step;
}
