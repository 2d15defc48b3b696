#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/dump.h"
#include "memspy/report/dump_verdicts.h"
#include "memspy/report/dump_words.h"
#include "memspy/report/frame_json.h"
#include "memspy/report/json_writer.h"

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

static json_t *with_variables(json_t *frame, const ms_variables *variables)
{
    json_t *object = json_object();
    ms_vec_each(variable, variables) {
        ms_autofree char *name = ms_escape_invalid(variable->name);
        json_object_set_new(object, name, ms_json_text(variable->value));
    }
    json_object_set_new(frame, "locals", object);
    return frame;
}

/* Writes the threads and the tasks of one process. */
struct stack_writer {
    struct ms_json_writer *json;
    const struct ms_dump *dump;
    const struct ms_explanation *explanation; /* an empty one if the process is not Python */
    struct ms_map rendered_frames; /* by id; all the frames of a process are at one depth */
    ms_ids ids;
};

static void write_frames(struct stack_writer *writer, uint32_t stack, const ms_locals *locals)
{
    const struct ms_profile *profile = writer->dump->profile;
    size_t python_frames = 0;
    writer->ids.count = 0;
    ms_stack_frames(&profile->stacks, stack, &writer->ids);
    ms_json_open(writer->json, "frames", '[');
    ms_vec_each(id, &writer->ids) {
        const struct ms_frame *frame = &profile->frames.items[*id];
        if (frame->kind == MS_FRAME_PYTHON && python_frames < locals->count) {
            ms_json_add(writer->json, NULL,
                        with_variables(ms_frame_json(frame), &locals->items[python_frames++]));
            continue;
        }
        struct ms_map_entry *entry = ms_map_put(&writer->rendered_frames, *id);
        entry->pointer = entry->pointer ?: ms_json_render(writer->json, ms_frame_json(frame));
        ms_json_add_rendered(writer->json, NULL, entry->pointer);
    }
    ms_json_close(writer->json, ']');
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

static void write_thread(struct stack_writer *writer, const struct ms_dumped_thread *dumped)
{
    struct ms_json_writer *json = writer->json;
    const struct ms_dump *dump = writer->dump;
    const struct ms_thread *thread = &dumped->thread;
    unsigned state = dumped->state;
    ms_json_open(json, NULL, '{');
    ms_json_add(json, "tid", id_json(thread->tid));
    ms_json_add(json, "ns_tid", id_json(thread->inner_tid));
    ms_json_add(json, "name", ms_json_text(thread->name));
    ms_json_add(json, "kernel_name",
                ms_json_text(*thread->kernel_name ? thread->kernel_name : NULL));
    ms_json_add(json, "active",
                writer->explanation->lacks_registers ? json_null()
                                                     : json_boolean(state & MS_STATE_ACTIVE));
    ms_json_add(json, "has_gil", json_boolean(state & MS_STATE_HAS_GIL));
    ms_json_add(json, "wants_gil", json_boolean(state & MS_STATE_WANTS_GIL));
    ms_json_add(json, "in_gc",
                state & MS_STATE_MAYBE_IN_GC ? json_null() : json_boolean(state & MS_STATE_IN_GC));
    ms_json_add(json, "approximate", json_boolean(state & MS_STATE_APPROXIMATE));
    ms_json_add(json, "error", ms_json_text(dumped->problem));
    ms_json_add(json, "wait",
                wait_json(writer->explanation, dump->process.pid, &dumped->explained->wait));
    write_frames(writer, dumped->stack, &dumped->explained->locals);
    ms_json_close(json, '}');
}

static void write_task(struct stack_writer *writer, size_t index)
{
    struct ms_json_writer *json = writer->json;
    const struct ms_explained_task *tasks = writer->explanation->tasks.items;
    const struct ms_explained_task *task = &tasks[index];
    ms_json_open(json, NULL, '{');
    ms_json_add(json, "kind",
                json_string(task->kind == MS_ASYNC_GREENLET ? "greenlet" : "asyncio"));
    ms_json_add(json, "name", ms_json_text(task->name));
    ms_json_add(json, "address", address_json(task->address));
    ms_json_add(json, "state", json_string(ms_task_state_name(task->state)));
    ms_json_add(json, "tid", id_json(task->tid));
    ms_json_open(json, "awaited_by", '[');
    ms_vec_each(number, &task->awaited_by) {
        ms_json_open(json, NULL, '{');
        ms_json_add(json, "name", ms_json_text(tasks[*number].name));
        ms_json_add(json, "address", address_json(tasks[*number].address));
        ms_json_close(json, '}');
    }
    ms_json_close(json, ']');
    ms_json_add(json, "error", ms_json_text(task->problem));
    write_frames(writer, writer->dump->task_stacks.items[index], &task->locals);
    ms_json_close(json, '}');
}

static void write_stacks(struct ms_json_writer *json, const struct ms_dump *dump,
                         const struct ms_explanation *explanation)
{
    struct stack_writer writer = {.json = json, .dump = dump, .explanation = explanation};
    ms_json_open(json, "threads", '[');
    ms_vec_each(thread, &dump->threads)
        write_thread(&writer, thread);
    ms_json_close(json, ']');
    if (explanation->has_tasks) {
        ms_json_open(json, "tasks", '[');
        for (size_t i = 0; i < explanation->tasks.count; i++)
            write_task(&writer, i);
        ms_json_close(json, ']');
    }
    ms_map_each(entry, &writer.rendered_frames)
        free(entry->pointer);
    ms_map_free(&writer.rendered_frames);
    ms_vec_free(&writer.ids);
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
static void write_process(struct ms_json_writer *json, const struct ms_dump *dump,
                          bool with_children)
{
    const struct ms_profiled_process *process = &dump->process;
    const struct ms_explanation *explanation = dump->explanation ?: &(struct ms_explanation){0};
    ms_json_open(json, NULL, '{');
    ms_json_add_members(json, json_pack("{si so so so so sb}", "schema", SCHEMA, "pid",
                                        id_json(process->pid), "ns_pid",
                                        id_json(process->command ? process->inner_pid : 0),
                                        "command", ms_json_text(process->command), "python_version",
                                        ms_json_text(process->python_version), "free_threaded",
                                        process->free_threaded));
    ms_json_add_members(json, findings_json(explanation, process->pid));
    write_stacks(json, dump, explanation);
    if (with_children) {
        ms_json_open(json, "children", '[');
        ms_vec_each(child, &dump->children)
            write_process(json, child, true);
        ms_json_close(json, ']');
    }
    ms_json_close(json, '}');
}

void ms_write_dump_json(FILE *out, const struct ms_dump *dump, bool with_children)
{
    write_process(&(struct ms_json_writer){.out = out}, dump, with_children);
}
