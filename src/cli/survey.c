#include "memspy/cli/survey.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "memspy/base/file.h"
#include "memspy/base/shortage.h"
#include "memspy/python/runtime.h"
#include "memspy/target/kernel_file.h"
#include "memspy/target/listeners.h"
#include "memspy/target/python_hints.h"
#include "memspy/target/status.h"
#include "memspy/target/timed_reads.h"

/* The most bytes of a command line that are searched for a word. */
#define COMMAND_SIZE_MAX (1 << 20)
/* The kernel's flag for its own threads. */
#define TASK_IS_KERNEL_THREAD 0x200000

/* Each reader has its own copy, whose caches end with it. */
struct context {
    struct ms_query query;
    char *path; /* of the file that the word names, or NULL */
    struct ms_listener_search listeners;
    struct ms_map programs;
};

static struct ms_stat read_stat(pid_t id)
{
    ms_autofree char *path = ms_format("/proc/%d/stat", id);
    return ms_stat_read(AT_FDCWD, path);
}

/* Returns a live thread of @pid, or 0. The main thread may have ended before the others. */
static pid_t live_thread(pid_t pid)
{
    ms_autofree char *path = ms_format("/proc/%d/task", pid);
    ms_pid_list threads = {0};
    struct ms_status status;
    pid_t found = 0;
    ms_list_ids(AT_FDCWD, path, &threads);
    for (size_t i = 0; i < threads.count && !found; i++) {
        if (ms_status_read(threads.items[i], &status) == 0 && !ms_status_has_ended(&status))
            found = threads.items[i];
    }
    ms_vec_free(&threads);
    return found;
}

static void read_command(struct ms_surveyed *process, pid_t view, const struct context *context)
{
    ms_autofree char *path = ms_format("/proc/%d/cmdline", view);
    ms_autofree char *text = ms_read_command(AT_FDCWD, path, COMMAND_SIZE_MAX);
    if (*text)
        snprintf(process->command, sizeof(process->command), "%s", text);
    if (!context->query.word)
        return;
    ms_autofree char *program_link = ms_format("/proc/%d/exe", view);
    ms_autofree char *folder_link = ms_format("/proc/%d/cwd", view);
    ms_autofree char *program = ms_read_link(AT_FDCWD, program_link);
    ms_autofree char *folder = ms_read_link(AT_FDCWD, folder_link);
    /* The first argument stands in for the program, which only its own user may see. */
    ms_autofree char *first = ms_strndup(text, strcspn(text, " "));
    process->match =
        ms_word_match(context->query.word, context->path,
                      (struct ms_command_line){
                          .text = text, .program = program ?: first, .folder = folder ?: ""});
}

static int by_port(const void *left, const void *right)
{
    return MS_COMPARE(((const struct ms_listener *)left)->port,
                      ((const struct ms_listener *)right)->port);
}

static void read_ports(struct ms_surveyed *process, pid_t view, struct context *context)
{
    ms_listeners listeners = {0};
    process->has_ports = ms_listeners_of_process(&context->listeners, view, &listeners);
    ms_vec_sort(&listeners, by_port);
    for (size_t i = 0; i < listeners.count && process->port_count < MS_PORTS_MAX; i++) {
        if (i < MS_SOCKETS_MAX)
            process->sockets[i] = listeners.items[i].inode;
        if (!i || listeners.items[i].port != listeners.items[i - 1].port)
            process->ports[process->port_count++] = listeners.items[i].port;
    }
    ms_vec_free(&listeners);
}

/* Reads through bulk_reader, which leaves shared the pages that a worker shares since its fork. */
static int find_version(pid_t pid, struct ms_version *ret, struct ms_error *err)
{
    struct ms_process process;
    struct ms_maps maps = {0};
    struct ms_runtime runtime;
    if (ms_process_open(&process, pid, err) < 0)
        return -1;
    int result = ms_maps_read(&maps, &process, err)
                     ?: ms_runtime_find(&process.bulk_reader, &maps, &runtime, err);
    if (result == 0)
        *ret = runtime.version;
    ms_maps_free(&maps);
    ms_process_close(&process);
    return result;
}

static void identify(struct ms_surveyed *process, pid_t view, struct context *context)
{
    enum ms_python_hint hint = ms_python_hint_of(view, &context->programs);
    process->is_denied = hint == MS_HINT_DENIED;
    if (process->is_denied)
        return;
    process->kind = hint ? MS_SURVEYED_PYTHON : MS_SURVEYED_OTHER;
    struct ms_error problem;
    if (!hint || find_version(process->pid, &process->version, &problem) == 0)
        return;
    /* An editor or a debugger often has an interpreter that it never starts. */
    if (problem.kind == MS_ERR_NOT_PYTHON || problem.kind == MS_ERR_GONE ||
        (problem.kind == MS_ERR_NOT_RUNNING && hint == MS_HINT_EMBEDDED))
        process->kind = MS_SURVEYED_OTHER;
    else if (problem.kind == MS_ERR_DENIED)
        process->is_denied = true;
    else
        snprintf(process->problem, sizeof(process->problem), "%.*s",
                 (int)sizeof(process->problem) - 1, problem.text);
}

/* Reads what is least likely to block first. */
static void read_process(struct ms_surveyed *process, struct context *context)
{
    struct ms_query query = context->query;
    struct ms_status status;
    pid_t view = 0;
    if (ms_status_read(process->pid, &status) == 0) {
        process->inner_id = status.inner_id;
        process->parent = status.parent;
        process->uid = status.real_uid;
        snprintf(process->command, sizeof(process->command), "%s", status.name);
        view = ms_status_has_ended(&status) ? live_thread(process->pid) : process->pid;
    }
    struct ms_stat line = read_stat(process->pid);
    if (!view || line.field[MS_STAT_FLAGS] & TASK_IS_KERNEL_THREAD) {
        process->pid = 0;
        return;
    }
    process->is_fork = line.field[MS_STAT_FLAGS] & MS_TASK_FORKED_WITHOUT_EXEC;
    process->start_time = line.field[MS_STAT_START_TIME];
    ms_autofree char *folder = ms_format("/proc/%d", view);
    process->resident = ms_kernel_file_number(folder, "status", "VmRSS:", 0) << 10;
    if (ms_is_named_like_python(status.name))
        process->kind = MS_SURVEYED_PYTHON;
    if (query.port) {
        read_ports(process, view, context);
        process->is_denied = !process->has_ports;
        process->match = process->port_count ? MS_WORD_WHOLE : MS_WORD_ABSENT;
        if (!process->match)
            return;
    }
    read_command(process, view, context);
    if (!process->match)
        return;
    if (ms_is_named_like_python(process->command))
        process->kind = MS_SURVEYED_PYTHON;
    identify(process, view, context);
    if (process->kind == MS_SURVEYED_PYTHON || query.port)
        process->container = ms_container_of(view);
    if (process->kind == MS_SURVEYED_PYTHON && !query.port)
        read_ports(process, view, context);
}

static void read_item(void *item, void *context)
{
    struct ms_surveyed *process = item;
    read_process(process, context);
    process->has_answered = true;
}

static int by_id(const void *left, const void *right)
{
    return MS_COMPARE(((const struct ms_surveyed *)left)->pid,
                      ((const struct ms_surveyed *)right)->pid);
}

int ms_survey_take(struct ms_query query, struct ms_survey *ret, struct ms_error *err)
{
    uint64_t shortages = ms_shortage_count();
    ms_pid_list ids = {0};
    *ret = (struct ms_survey){.is_hidden = access("/proc/1/status", R_OK) < 0};
    ms_list_ids(AT_FDCWD, "/proc", &ids);
    ms_vec_each(id, &ids) {
        if (*id != getpid())
            ms_vec_push(&ret->processes,
                        (struct ms_surveyed){.pid = *id,
                                             .uid = (uid_t)-1,
                                             .match = query.word || query.port ? MS_WORD_ABSENT
                                                                               : MS_WORD_WHOLE});
    }
    bool has_any = ids.count;
    ms_vec_free(&ids);
    if (ms_shortage_since(shortages, err) < 0)
        return -1;
    if (!has_any)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot list processes: /proc is not mounted");

    ms_autofree char *path = strchr(query.word ?: "", '/') ? realpath(query.word, NULL) : NULL;
    struct context context = {.query = query, .path = path, .listeners = {.port = query.port}};
    int result = ms_timed_reads_run((struct ms_timed_reads){.items = ret->processes.items,
                                                            .count = ret->processes.count,
                                                            .item_size = sizeof(struct ms_surveyed),
                                                            .read = read_item,
                                                            .context = &context},
                                    err);
    for (size_t i = ret->processes.count; i--;) {
        if (!ret->processes.items[i].pid)
            ms_vec_remove(&ret->processes, i);
    }
    ms_vec_sort(&ret->processes, by_id);
    return result;
}

void ms_survey_free(struct ms_survey *survey)
{
    ms_vec_free(&survey->processes);
}

/* A parent that is younger than its child is another process, with the id of one that has ended. */
const struct ms_surveyed *ms_survey_parent(const struct ms_survey *survey,
                                           const struct ms_surveyed *process)
{
    struct ms_surveyed key = {.pid = process->parent};
    const struct ms_surveyed *parent =
        bsearch(&key, survey->processes.items, survey->processes.count, sizeof(key), by_id);
    return parent && parent->start_time <= process->start_time ? parent : NULL;
}

bool ms_surveyed_still_runs(const struct ms_surveyed *process)
{
    return read_stat(process->pid).field[MS_STAT_START_TIME] == process->start_time;
}
