#include "memspy/dump/children.h"

#include <fcntl.h>

#include "memspy/base/text.h"
#include "memspy/dump/peers.h"
#include "memspy/dump/references.h"

static bool runs_same_program(pid_t a, pid_t b)
{
    ms_autofree char *first = ms_program_of(a);
    ms_autofree char *second = ms_program_of(b);
    return first && second && strcmp(first, second) == 0;
}

static int exit_status_of(pid_t zombie)
{
    ms_autofree char *path = ms_format("/proc/%d/stat", zombie);
    return (int)ms_stat_read(AT_FDCWD, path).field[MS_STAT_EXIT_CODE];
}

static bool is_failed_worker(struct ms_object_reader *object_reader, uint64_t object,
                             uint64_t unused)
{
    (void)unused;
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    if (!type || !ms_starts_with(type->name, "multiprocessing.popen_"))
        return false;
    uint64_t code = ms_attribute(object_reader, object, "returncode");
    return ms_kind_of(object_reader, code) == MS_KIND_INT &&
           ms_int_size(object_reader->objects, code);
}

/* multiprocessing reaps its children whenever it starts one, and then only its objects know. */
bool ms_has_dead_child(struct ms_related_process *process, const struct ms_explained_thread *thread,
                       pid_t *ret)
{
    *ret = 0;
    ms_vec_each(pid, ms_related_descendants(process)) {
        struct ms_status status;
        if (ms_status_read(*pid, &status) == 0 && status.parent == process->pid &&
            ms_status_has_ended(&status) && exit_status_of(*pid)) {
            *ret = *pid;
            return true;
        }
    }
    return ms_references_find(&process->object_reader, ms_places_of(thread),
                              (struct ms_reference_test){.matches = is_failed_worker});
}

/* Takes the wait out of the related process, so this must come after the search for hangs. */
static struct ms_child describe(struct ms_related *related, pid_t ancestor,
                                const struct ms_status *status)
{
    struct ms_child child = {.pid = status->process,
                             .parent = status->parent,
                             .state = status->state,
                             .exit_status = -1};
    if (ms_status_has_ended(status))
        child.exit_status = exit_status_of(child.pid);
    child.is_python = runs_same_program(child.pid, ancestor);
    struct ms_related_process *process =
        child.is_python || child.exit_status >= 0 ? NULL : ms_related_get(related, child.pid);
    child.command =
        process ? ms_process_command(&process->sampled->process) : ms_strdup(status->name);
    child.is_python |= process && process->sampled->has_python;
    if (process && !child.is_python) {
        struct ms_wait *wait = &process->explanation->threads.items[0].wait;
        ms_peers_find(related, process);
        child.wait = *wait;
        *wait = (struct ms_wait){0};
    }
    return child;
}

static void list_for(struct ms_related *related, struct ms_related_process *process)
{
    struct ms_map listed = {0};
    ms_map_put(&listed, (uint64_t)process->pid);
    ms_vec_each(pid, ms_related_descendants(process)) {
        struct ms_status status;
        if (ms_related_is_dumped(related, *pid) || ms_status_read(*pid, &status) < 0 ||
            !ms_map_find(&listed, (uint64_t)status.parent))
            continue;
        ms_vec_push(&process->explanation->children, describe(related, process->pid, &status));
        if (!ms_vec_last(&process->explanation->children)->is_python)
            ms_map_put(&listed, (uint64_t)*pid);
    }
    ms_map_free(&listed);
}

void ms_children_list(struct ms_related *related)
{
    for (size_t i = 0; i < related->all.count && related->all.items[i]->is_dumped; i++)
        list_for(related, related->all.items[i]);
}
