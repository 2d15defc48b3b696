#include "memspy/target/task.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/file.h"
#include "memspy/base/text.h"
#include "memspy/target/kernel.h"

void ms_task_init(struct ms_task *task, struct ms_process *process, pid_t tid)
{
    *task = (struct ms_task){
        .process = process, .tid = tid, .schedstat = -1, .syscall = -1, .status = -1};
}

void ms_task_deinit(struct ms_task *task)
{
    ms_close_at(&task->schedstat);
    ms_close_at(&task->syscall);
    ms_close_at(&task->status);
}

static bool read_kept_file(struct ms_task *task, const char *name, int *fd, char *text, size_t size)
{
    return ms_process_read_kept_file(task->process, task->tid, name, fd, text, size);
}

int ms_task_status(const struct ms_task *task, struct ms_status *ret)
{
    struct ms_task_path path = ms_process_task_path(task->process, task->tid, "status");
    return ms_status_read_at(task->process->tasks, path.text, ret);
}

int ms_task_status_often(struct ms_task *task, struct ms_status *ret)
{
    char text[MS_PAGE_SIZE];
    bool is_whole = read_kept_file(task, "status", &task->status, text, sizeof(text)) &&
                    strlen(text) < sizeof(text) - 1;
    return is_whole ? ms_status_parse(text, ret) : ms_task_status(task, ret);
}

/* The line is "NUMBER SIX-ARGUMENTS SP PC", or "-1 SP PC" outside a system call. */
static void parse_blocked(char *text, struct ms_task_view *view)
{
    uint64_t words[8] = {0};
    long number = strtol(text, &text, 10);
    size_t count = number < 0 ? 2 : MS_COUNT(words);
    for (size_t i = 0; i < count; i++)
        words[i] = strtoull(text, &text, 16);
    if (number >= 0) {
        view->call.number = number;
        memcpy(view->call.arguments, words, sizeof(view->call.arguments));
    }
    if (words[count - 1]) {
        ms_regs_set(&view->regs, MS_REG_SP, words[count - 2]);
        ms_regs_set(&view->regs, MS_REG_PC, words[count - 1]);
    }
}

void ms_task_read_state(struct ms_task *task, struct ms_task_view *ret)
{
    *ret = (struct ms_task_view){.state = MS_TASK_BLOCKED, .call = {.number = MS_NO_SYSCALL}};
    char text[256];
    /* Without run counts, nothing shows that a thread is still in the call that it was seen in. */
    if (ms_kernel_counts_runs() &&
        read_kept_file(task, "syscall", &task->syscall, text, sizeof(text))) {
        if (text[0] == 'r')
            ret->state = MS_TASK_RUNNING;
        else
            parse_blocked(text, ret);
        if (ret->state == MS_TASK_RUNNING || ret->regs.known)
            return;
    }

    /* The thread has ended, or memspy may not open its syscall file, which only its owner can. */
    struct ms_status status;
    if (ms_task_status(task, &status) < 0 || ms_status_has_ended(&status))
        ret->state = MS_TASK_GONE;
    else if (status.state == 'R')
        ret->state = MS_TASK_RUNNING;
}

/*
 * Returns a made-up run count that always grows by at least 2. Callers take an equal count to mean
 * that the thread has not run, and one more to mean that it went back to the same wait.
 */
static uint64_t unknown_run_count(void)
{
    static _Atomic uint64_t last;
    return atomic_fetch_add(&last, 2) + 2;
}

bool ms_task_run_count(struct ms_task *task, uint64_t *ret)
{
    char text[96];
    if (read_kept_file(task, "schedstat", &task->schedstat, text, sizeof(text))) {
        char *rest = text;
        struct ms_task_times times;
        times.on_cpu = strtoull(rest, &rest, 10);
        times.awaiting_cpu = strtoull(rest, &rest, 10);
        *ret = times.runs = strtoull(rest, &rest, 10);
        if (*ret) {
            task->times = times;
            return true;
        }
    }

    /*
     * This kernel keeps no such count. The number of times that the thread left a CPU serves too,
     * once the run that it may be in is added.
     */
    struct ms_status status;
    if (ms_task_status(task, &status) < 0)
        return false;
    *ret = ms_kernel_counts_runs() ? status.switches + (status.state == 'R') : unknown_run_count();
    return true;
}

struct ms_task_usage ms_task_usage(const struct ms_task *task)
{
    struct ms_task_path path = ms_process_task_path(task->process, task->tid, "stat");
    struct ms_stat stat = ms_stat_read(task->process->tasks, path.text);
    return (struct ms_task_usage){.faults = ms_stat_faults(&stat),
                                  .kernel_ticks = stat.field[MS_STAT_KERNEL_TICKS]};
}

bool ms_task_can_stop_unnoticed(const struct ms_task *task, const struct ms_syscall *call)
{
    if (ms_syscall_is(call, MS_SYSCALL_RESUMES) &&
        !ms_syscall_writes_if_interrupted(call, &task->process->reader))
        return true;
    if (ms_syscall_is(call, MS_SYSCALL_READS)) {
        char name[32];
        snprintf(name, sizeof(name), "fd/%d", (int)call->arguments[0]);
        ms_autofree char *file = ms_process_read_link(task->process, name);
        if (file && ms_starts_with(file, "pipe:"))
            return true;
    }
    struct ms_status status;
    return ms_task_status(task, &status) == 0 && status.state == 'T';
}
