#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/dump.h"
#include "memspy/report/dump_verdicts.h"
#include "memspy/report/dump_words.h"
#include "memspy/report/frame_json.h"

#define SCHEMA 1

static json_t *id_json(pid_t id)
{
    return id ? json_integer(id) : json_null();
}

static json_t *ids_json(const ms_pid_list *ids)
{
    json_t *array = json_array();
    ms_vec_each(id, ids)
        json_array_append_new(array, json_integer(*id));
    return array;
}

static json_t *address_json(uint64_t address)
{
    return json_integer((json_int_t)(address & INT64_MAX));
}

/* A copy of @frame. */
static json_t *with_variables(json_t *frame, const ms_variables *variables)
{
    json_t *copy = json_copy(frame);
    json_t *object = json_object();
    ms_vec_each(variable, variables) {
        ms_autofree char *name = ms_escape_invalid(variable->name);
        json_object_set_new(object, name, ms_json_text(variable->value));
    }
    json_object_set_new(copy, "locals", object);
    return copy;
}

/* @frames holds each of the profile's frames once, for all the stacks to share. */
static json_t *stack_json(const struct ms_dump *dump, uint32_t stack, const ms_locals *locals,
                          json_t *frames)
{
    json_t *array = json_array();
    size_t python_frames = 0;
    ms_ids ids = {0};
    ms_stack_frames(&dump->profile->stacks, stack, &ids);
    ms_vec_each(id, &ids) {
        json_t *frame = json_array_get(frames, *id);
        if (dump->profile->frames.items[*id].kind == MS_FRAME_PYTHON &&
            python_frames < locals->count)
            json_array_append_new(array, with_variables(frame, &locals->items[python_frames++]));
        else
            json_array_append(array, frame);
    }
    ms_vec_free(&ids);
    return array;
}

static json_t *peers_json(const struct ms_peers *peers)
{
    json_t *array = json_array();
    ms_vec_each(peer, &peers->list)
        json_array_append_new(
            array, json_pack("{si so so so}", "pid", peer->pid, "tid", id_json(peer->tid), "fd",
                             peer->fd < 0 ? json_null() : json_integer(peer->fd), "name",
                             ms_json_text(*peer->name ? peer->name : NULL)));
    return array;
}

static json_t *wait_json(const struct ms_explanation *explanation, pid_t pid,
                         const struct ms_wait *wait)
{
    if (!wait->kind)
        return json_null();
    ms_autofree char *text = ms_wait_text(explanation, pid, wait);
    json_t *descriptors = json_array();
    ms_vec_each(descriptor, &wait->call.descriptors)
        json_array_append_new(descriptors, json_pack("{si so ss? so}", "fd", descriptor->number,
                                                     "target", ms_json_text(descriptor->target),
                                                     "state", ms_channel_state(descriptor), "peers",
                                                     peers_json(&descriptor->peers)));
    return json_pack(
        "{ss so so so so so sb sb so ss? so so}", "kind", ms_wait_kind_name(wait->kind), "text",
        ms_json_text(text), "address", wait->address ? address_json(wait->address) : json_null(),
        "module", ms_json_text(wait->module), "owner", id_json(wait->owner), "owner_task",
        ms_json_text(wait->owner_task), "owner_inferred", wait->is_owner_inferred, "owner_ended",
        wait->has_owner_ended, "timeout",
        wait->kind == MS_WAIT_CALL ? json_null() : json_boolean(wait->has_timeout), "syscall",
        wait->call.name, "descriptors", descriptors, "peers", peers_json(&wait->peers));
}

static json_t *thread_json(const struct ms_dump *dump, const struct ms_dumped_thread *dumped,
                           json_t *frames)
{
    const struct ms_thread *thread = &dumped->thread;
    unsigned state = dumped->state;
    json_t *object = json_object();
    json_object_set_new(object, "tid", id_json(thread->tid));
    json_object_set_new(object, "ns_tid", id_json(thread->inner_tid));
    json_object_set_new(object, "name", ms_json_text(thread->name));
    json_object_set_new(object, "kernel_name",
                        ms_json_text(*thread->kernel_name ? thread->kernel_name : NULL));
    json_object_set_new(object, "active",
                        dump->explanation->lacks_registers ? json_null()
                                                           : json_boolean(state & MS_STATE_ACTIVE));
    json_object_set_new(object, "has_gil", json_boolean(state & MS_STATE_HAS_GIL));
    json_object_set_new(object, "wants_gil", json_boolean(state & MS_STATE_WANTS_GIL));
    json_object_set_new(object, "in_gc",
                        state & MS_STATE_MAYBE_IN_GC ? json_null()
                                                     : json_boolean(state & MS_STATE_IN_GC));
    json_object_set_new(object, "approximate", json_boolean(state & MS_STATE_APPROXIMATE));
    json_object_set_new(object, "error", ms_json_text(dumped->problem));
    json_object_set_new(object, "wait",
                        wait_json(dump->explanation, dump->process.pid, &dumped->explained->wait));
    json_object_set_new(object, "frames",
                        stack_json(dump, dumped->stack, &dumped->explained->locals, frames));
    return object;
}

static json_t *tasks_json(const struct ms_dump *dump, json_t *frames)
{
    const ms_explained_tasks *tasks = &dump->explanation->tasks;
    json_t *array = json_array();
    ms_vec_each(task, tasks) {
        json_t *awaiters = json_array();
        ms_vec_each(number, &task->awaited_by)
            json_array_append_new(
                awaiters, json_pack("{so so}", "name", ms_json_text(tasks->items[*number].name),
                                    "address", address_json(tasks->items[*number].address)));
        json_array_append_new(
            array, json_pack("{ss so so ss so so so so}", "kind",
                             task->kind == MS_ASYNC_GREENLET ? "greenlet" : "asyncio", "name",
                             ms_json_text(task->name), "address", address_json(task->address),
                             "state", ms_task_state_name(task->state), "tid", id_json(task->tid),
                             "awaited_by", awaiters, "error", ms_json_text(task->problem), "frames",
                             stack_json(dump, dump->task_stacks.items[task - tasks->items],
                                        &task->locals, frames)));
    }
    return array;
}

static json_t *core_json(const struct ms_explanation *explanation)
{
    const struct ms_core_signal *signal = &explanation->signal;
    json_t *fatal =
        signal->number
            ? json_pack("{si ss si si so so}", "number", signal->number, "name", signal->name,
                        "tid", signal->tid, "code", signal->code, "address",
                        ms_core_signal_has_address(signal) ? address_json(signal->address)
                                                           : json_null(),
                        "sender", id_json(signal->sender))
            : json_null();
    return json_pack("{so so}", "path", ms_json_text(explanation->core), "signal", fatal);
}

static json_t *verdict_json(const struct ms_verdict_line *line, pid_t pid)
{
    return json_pack("{ss so so so sb}", "kind", line->kind, "text", ms_json_text(line->text),
                     "threads", ids_json(&line->threads), "processes",
                     line->processes.count ? ids_json(&line->processes)
                                           : json_pack("[o]", id_json(pid)),
                     "inferred", line->is_inferred);
}

static json_t *other_children_json(const struct ms_explanation *explanation)
{
    json_t *array = json_array();
    ms_vec_each(child, &explanation->children)
        json_array_append_new(
            array, json_pack("{si si so sb ss so}", "pid", child->pid, "parent", child->parent,
                             "command", ms_json_text(child->command), "python", child->is_python,
                             "state", ms_child_state_name(child), "wait",
                             wait_json(explanation, child->pid, &child->wait)));
    return array;
}

static json_t *findings_json(const struct ms_explanation *explanation, pid_t pid)
{
    json_t *deadlocks = json_array();
    json_t *verdicts = json_array();
    json_t *notes = json_array();
    ms_verdict_lines lines = {0};
    ms_verdict_lines_add(explanation, &lines);
    ms_vec_each(cycle, &explanation->deadlocks)
        json_array_append_new(deadlocks, ids_json(cycle));
    ms_vec_each(line, &lines)
        json_array_append_new(verdicts, verdict_json(line, pid));
    ms_vec_each(note, &explanation->notes)
        json_array_append_new(notes, ms_json_text(*note));
    ms_verdict_lines_free(&lines);
    bool was_still = explanation->has_locals || explanation->has_tasks;
    return json_pack("{so so so so so* so* so*}", "deadlocks", deadlocks, "verdicts", verdicts,
                     "other_children", other_children_json(explanation), "notes", notes,
                     "approximate", was_still ? json_boolean(explanation->is_approximate) : NULL,
                     "pause_seconds", was_still ? json_real(ms_seconds(explanation->pause)) : NULL,
                     "core", explanation->core ? core_json(explanation) : NULL);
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
    json_t *object =
        json_pack("{si so so so so sb}", "schema", SCHEMA, "pid", id_json(process->pid), "ns_pid",
                  id_json(process->command ? process->inner_pid : 0), "command",
                  ms_json_text(process->command), "python_version",
                  ms_json_text(process->python_version), "free_threaded", process->free_threaded);
    const struct ms_explanation *explanation = dump->explanation ?: &(struct ms_explanation){0};
    json_object_update_new(object, findings_json(explanation, process->pid));
    json_object_update_new(object,
                           json_pack("{so so* so*}", "threads", threads, "tasks",
                                     explanation->has_tasks ? tasks_json(dump, frames) : NULL,
                                     "children", children));
    return object;
}

void ms_write_dump_json(FILE *out, const struct ms_dump *dump, bool with_children)
{
    json_t *frames = json_array();
    ms_vec_each(frame, &dump->profile->frames)
        json_array_append_new(frames, ms_frame_json(frame));
    ms_json_print(out, process_json(dump, frames, with_children));
    json_decref(frames);
}
