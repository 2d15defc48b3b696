#include "memspy/report/dump.h"
#include "memspy/report/json.h"

#define SCHEMA 1

static json_t *frame_json(const struct ms_frame *frame)
{
    static const char *const kinds[] = {
        [MS_FRAME_PYTHON] = "python",
        [MS_FRAME_NATIVE] = "native",
        [MS_FRAME_GAP] = "gap",
        [MS_FRAME_TRUNCATED] = "truncated",
    };
    bool native = frame->kind != MS_FRAME_PYTHON;
    return json_pack("{ss so so* so so so*}", "kind", kinds[frame->kind], "function",
                     ms_json_text(frame->function), "module",
                     native ? ms_json_text(frame->module) : NULL, "file", ms_json_text(frame->file),
                     "line", frame->line ? json_integer(frame->line) : json_null(), "inlined",
                     native ? json_boolean(frame->inlined) : NULL);
}

/* @frames holds each of the profile's frames once, for all the stacks to share. */
static json_t *thread_json(const struct ms_dump *dump, const struct ms_dumped_thread *dumped,
                           json_t *frames)
{
    json_t *stack = json_array();
    ms_ids ids = {0};
    ms_stack_frames(&dump->profile->stacks, dumped->stack, &ids);
    ms_vec_each(id, &ids)
        json_array_append(stack, json_array_get(frames, *id));
    ms_vec_free(&ids);

    const struct ms_thread *thread = &dumped->thread;
    unsigned state = dumped->state;
    json_t *object = json_object();
    json_object_set_new(object, "tid", json_integer(thread->tid));
    json_object_set_new(object, "ns_tid", json_integer(thread->inner_tid));
    json_object_set_new(object, "name", ms_json_text(thread->name));
    json_object_set_new(object, "kernel_name", ms_json_text(thread->kernel_name));
    json_object_set_new(object, "active", json_boolean(state & MS_STATE_ACTIVE));
    json_object_set_new(object, "has_gil", json_boolean(state & MS_STATE_HAS_GIL));
    json_object_set_new(object, "wants_gil", json_boolean(state & MS_STATE_WANTS_GIL));
    json_object_set_new(object, "in_gc",
                        state & MS_STATE_MAYBE_IN_GC ? json_null()
                                                     : json_boolean(state & MS_STATE_IN_GC));
    json_object_set_new(object, "error", ms_json_text(dumped->problem));
    json_object_set_new(object, "frames", stack);
    return object;
}

/* NOLINTNEXTLINE(misc-no-recursion): a tree's depth is bounded */
static json_t *process_json(const struct ms_dump *dump, json_t *frames, bool with_children)
{
    const struct ms_profiled_process *process = &dump->process;
    json_t *threads = json_array();
    json_t *children = with_children ? json_array() : NULL;
    ms_vec_each(thread, &dump->threads)
        json_array_append_new(threads, thread_json(dump, thread, frames));
    ms_vec_each(child, &dump->children)
        json_array_append_new(children, process_json(child, frames, true));
    return json_pack("{si si so so so sb so so*}", "schema", SCHEMA, "pid", process->pid, "ns_pid",
                     process->command ? json_integer(process->inner_pid) : json_null(), "command",
                     ms_json_text(process->command), "python_version",
                     ms_json_text(process->python_version), "free_threaded", process->free_threaded,
                     "threads", threads, "children", children);
}

void ms_write_dump_json(FILE *out, const struct ms_dump *dump, bool with_children)
{
    json_t *frames = json_array();
    ms_vec_each(frame, &dump->profile->frames)
        json_array_append_new(frames, frame_json(frame));
    ms_json_print(out, process_json(dump, frames, with_children));
    json_decref(frames);
}
