#include "memspy/target/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/fd_limit.h"
#include "memspy/base/file.h"
#include "memspy/base/map.h"
#include "memspy/base/shortage.h"
#include "memspy/target/access.h"
#include "memspy/target/arch.h"
#include "memspy/target/status.h"

/* The most bytes to read of a /proc file. It is large because maps and the socket tables can be. */
#define PROC_FILE_MAX ((size_t)256 << 20)
/* The most bytes to keep of a command line, which is only for display. */
#define COMMAND_MAX 4096
/* Spans for each process_vm_readv: within IOV_MAX, and few enough for arrays on the stack. */
#define SPANS_PER_CALL 256

void ms_list_ids(int dir, const char *path, ms_pid_list *ret)
{
    ret->count = 0;
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        ms_shortage_note(errno);
        ms_close_at(&fd);
        return;
    }
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            break;
        if (*entry->d_name >= '0' && *entry->d_name <= '9')
            ms_vec_push(ret, (pid_t)strtol(entry->d_name, NULL, 10));
    }
    ms_shortage_note(errno);
    closedir(listing);
}

static struct ms_task_path tasks_path(const struct ms_process *process)
{
    struct ms_task_path path = {.text = ""};
    if (process->tasks == AT_FDCWD)
        snprintf(path.text, sizeof(path.text), "/proc/%d/task/", process->pid);
    return path;
}

struct ms_task_path ms_process_task_path(const struct ms_process *process, pid_t tid,
                                         const char *name)
{
    struct ms_task_path path = tasks_path(process);
    size_t length = strlen(path.text);
    snprintf(path.text + length, sizeof(path.text) - length, "%d/%s", tid, name);
    return path;
}

static struct ms_task_path view_path(const struct ms_process *process, const char *name)
{
    return ms_process_task_path(process, process->view, name);
}

void ms_process_list_threads(const struct ms_process *process, ms_pid_list *ret)
{
    struct ms_task_path path = tasks_path(process);
    ms_list_ids(process->tasks, *path.text ? path.text : ".", ret);
}

size_t ms_process_thread_count(const struct ms_process *process)
{
    struct stat info;
    int result =
        ms_note_if_short(fstatat(process->tasks, tasks_path(process).text, &info, AT_EMPTY_PATH));
    return result == 0 && info.st_nlink > 2 ? info.st_nlink - 2 : 0;
}

/*
 * Returns 0 if memspy can read memory through @tid, or else an errno value. It reads address 0,
 * where EFAULT shows that the thread has an address space and that access is allowed.
 */
static int probe_memory(pid_t tid)
{
    char byte;
    struct iovec local = {.iov_base = &byte, .iov_len = 1};
    struct iovec remote = {.iov_base = NULL, .iov_len = 1};
    return ms_note_if_short(process_vm_readv(tid, &local, 1, &remote, 1, 0)) >= 0 || errno == EFAULT
               ? 0
               : errno;
}

/* Chooses a live thread to read through. Returns 0, ESRCH if none is left, or a refusal's errno. */
static int choose_view(struct ms_process *process)
{
    int result = ESRCH;
    ms_pid_list threads = {0};
    ms_process_list_threads(process, &threads);
    for (size_t i = 0; i < threads.count && result == ESRCH; i++) {
        process->view = threads.items[i];
        ms_close_at(&process->statm);
        result = probe_memory(process->view);
    }
    ms_vec_free(&threads);
    return result;
}

static _Atomic uint64_t reads_begun;
static _Atomic uint64_t reads_ended;

uint64_t ms_process_current_read(void)
{
    uint64_t ended = reads_ended;
    return reads_begun > ended ? ended + 1 : 0;
}

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    struct ms_process *process = (struct ms_process *)reader;
    if (process->core)
        return process->core_ops->gather(process->core, spans, count);
    size_t total = 0;
    for (size_t first = 0; first < count; first += SPANS_PER_CALL) {
        struct iovec local[SPANS_PER_CALL];
        struct iovec remote[SPANS_PER_CALL];
        size_t batch = MS_MIN(count - first, SPANS_PER_CALL);
        size_t wanted = 0;
        for (size_t i = 0; i < batch; i++) {
            const struct ms_span *span = &spans[first + i];
            local[i] = (struct iovec){.iov_base = span->into, .iov_len = span->size};
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel wants it as a pointer */
            remote[i] = (struct iovec){.iov_base = (void *)span->address, .iov_len = span->size};
            wanted += span->size;
        }
        reads_begun++;
        ssize_t got =
            ms_note_if_short(process_vm_readv(process->view, local, batch, remote, batch, 0));
        if (got < 0 && errno == ESRCH && choose_view(process) == 0)
            got = ms_note_if_short(process_vm_readv(process->view, local, batch, remote, batch, 0));
        reads_ended++;
        total += (size_t)MS_MAX(got, 0);
        if (got != (ssize_t)wanted)
            break;
    }
    return total;
}

static size_t gather_gently(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    struct ms_process *process =
        (struct ms_process *)((char *)reader - offsetof(struct ms_process, bulk_reader));
    if (!process->has_memory_file)
        return gather(&process->reader, spans, count);
    size_t total = 0;
    for (const struct ms_span *span = spans; span < spans + count; span++) {
        reads_begun++;
        ssize_t got = ms_note_if_short(
            pread(process->address_space, span->into, span->size, (off_t)span->address));
        reads_ended++;
        total += (size_t)MS_MAX(got, 0);
        if (got != (ssize_t)span->size)
            break;
    }
    return total;
}

static struct ms_stat read_stat(const struct ms_process *process, pid_t tid)
{
    return ms_stat_read(process->tasks, ms_process_task_path(process, tid, "stat").text);
}

struct ms_stat ms_process_stat(const struct ms_process *process)
{
    ms_autofree char *path = ms_format("%s../stat", tasks_path(process).text);
    return ms_stat_read(process->tasks, path);
}

static bool lives_without_exec(const struct ms_process *process)
{
    uint64_t flags = read_stat(process, process->view).field[MS_STAT_FLAGS];
    return flags & MS_TASK_FORKED_WITHOUT_EXEC && !(flags & MS_TASK_IS_EXITING);
}

uint64_t ms_pthread_hint(pid_t tid)
{
    /* glibc keeps each thread's list of robust mutexes in its struct pthread. */
    uint64_t head = 0;
    size_t size = 0;
    return syscall(SYS_get_robust_list, tid, &head, &size) == 0 ? head : 0;
}

static uint64_t read_start_time(const struct ms_process *process)
{
    return read_stat(process, process->pid).field[MS_STAT_START_TIME];
}

/* If another process now has the id, invalidates @process->tasks so that no path leads to it. */
static void notice_reuse(struct ms_process *process)
{
    uint64_t start_time = process->tasks == AT_FDCWD ? read_start_time(process) : 0;
    if (start_time && start_time != process->start_time)
        process->tasks = -1;
}

static int open_address_space(struct ms_process *process, struct ms_error *err)
{
    notice_reuse(process);
    int refusal = choose_view(process);
    if (refusal == ESRCH)
        return ms_fail(err, MS_ERR_GONE, "process %d has ended", process->pid);
    if (refusal)
        return ms_explain_unreadable(process->view, err);

    process->may_share_memory = lives_without_exec(process);
    /* mem is the cheaper of the two to read, but only its owner may open it. */
    process->address_space = ms_process_open_file(process, "mem", O_RDONLY);
    process->has_memory_file = process->address_space >= 0;
    if (!process->has_memory_file)
        process->address_space = ms_process_open_file(process, "maps", O_RDONLY);
    return 0;
}

int ms_process_follow_exec(struct ms_process *process, struct ms_error *err)
{
    uint64_t shortages = ms_shortage_count();
    ms_close_at(&process->address_space);
    int result = open_address_space(process, err);
    if (ms_shortage_since(shortages, err) == 0)
        return result;
    ms_close_at(&process->address_space);
    process->has_memory_file = false;
    return -1;
}

bool ms_process_runs_same_program(struct ms_process *process)
{
    /* A check that fails because of a shortage must not be taken for an exec. */
    uint64_t shortages = ms_shortage_count();
    if (process->may_share_memory) {
        /* glibc's fork gives the child a robust list at once; vfork and posix_spawn do not. */
        bool was_forked = ms_pthread_hint(process->view);
        if (!lives_without_exec(process))
            return ms_shortage_count() != shortages;
        process->may_share_memory = !was_forked;
    }
    /* Address 0 is unmapped, so mem fails with EIO for as long as the address space exists. */
    char byte;
    ssize_t got = ms_note_if_short(pread(process->address_space, &byte, 1, 0));
    return got > 0 || (got < 0 && (errno == EIO || errno == ENOMEM));
}

static int explain_missing(pid_t id, struct ms_error *err)
{
    if (errno != ENOENT && errno != ESRCH && errno != EACCES && errno != EPERM)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot read /proc/%d: %s", id, strerror(errno));
    if (kill(id, 0) == 0 || errno == EPERM)
        return ms_fail(err, MS_ERR_DENIED,
                       "process %d exists, but /proc hides it or is not mounted; run memspy with "
                       "sudo",
                       id);
    return ms_fail(err, MS_ERR_GONE, "no such process: %d; `memspy ps` lists those that run Python",
                   id);
}

static int open_process(struct ms_process *process, pid_t id, struct ms_error *err)
{
    struct ms_status status;
    if (ms_status_read(id, &status) < 0)
        return explain_missing(id, err);

    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/task", status.process);
    *process = (struct ms_process){
        .reader = {.gather = gather},
        .bulk_reader = {.gather = gather_gently},
        .pid = status.process,
        .tasks = ms_note_if_short(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)),
        .address_space = -1,
        .statm = -1,
    };
    if (process->tasks < 0)
        return explain_missing(id, err);
    if (!ms_fd_can_spare(process->tasks)) {
        ms_close_at(&process->tasks);
        process->tasks = AT_FDCWD;
        process->start_time = read_start_time(process);
    }
    if (ms_process_follow_exec(process, err) == 0)
        return 0;

    ms_process_close(process);
    if (err->kind != MS_ERR_GONE)
        return -1;
    if (!ms_status_has_ended(&status))
        return ms_fail(err, MS_ERR_NOT_PYTHON,
                       "process %d (%s) is not Python: it has no memory of its own, so it is a "
                       "kernel thread or is exiting",
                       id, status.name);
    return ms_fail(err, MS_ERR_GONE,
                   "process %d has ended: it is a zombie that its parent, %d, has not waited for",
                   id, status.parent);
}

int ms_process_open(struct ms_process *process, pid_t id, struct ms_error *err)
{
    uint64_t shortages = ms_shortage_count();
    int result = open_process(process, id, err);
    if (ms_shortage_since(shortages, err) == 0)
        return result;
    if (result == 0)
        ms_process_close(process);
    return -1;
}

/* The view stays 0, so that nothing is ever asked of a live process with the same id. */
void ms_process_init_core(struct ms_process *process, pid_t pid, struct ms_core *core,
                          const struct ms_core_ops *ops)
{
    *process = (struct ms_process){
        .reader = {.gather = gather},
        .bulk_reader = {.gather = gather_gently},
        .pid = pid,
        .tasks = -1,
        .address_space = -1,
        .statm = -1,
        .core = core,
        .core_ops = ops,
    };
}

void ms_process_close(struct ms_process *process)
{
    if (process->core)
        process->core_ops->close(ms_steal(process->core));
    ms_close_at(&process->tasks);
    ms_close_at(&process->address_space);
    ms_close_at(&process->statm);
}

int ms_process_open_file(const struct ms_process *process, const char *name, int flags)
{
    return ms_note_if_short(
        openat(process->tasks, view_path(process, name).text, flags | O_CLOEXEC));
}

char *ms_process_read_file(const struct ms_process *process, const char *name, size_t *size)
{
    return ms_read_file(process->tasks, view_path(process, name).text, PROC_FILE_MAX, size);
}

char *ms_process_read_link(const struct ms_process *process, const char *name)
{
    return ms_read_link(process->tasks, view_path(process, name).text);
}

char *ms_process_command(const struct ms_process *process)
{
    if (process->core)
        return ms_strdup(process->core_ops->command(process->core));
    return ms_read_command(process->tasks, view_path(process, "cmdline").text, COMMAND_MAX);
}

bool ms_process_read_kept_file(const struct ms_process *process, pid_t tid, const char *name,
                               int *fd, char *text, size_t size)
{
    bool keep = true;
    if (*fd < 0) {
        struct ms_task_path path = ms_process_task_path(process, tid, name);
        *fd = ms_note_if_short(openat(process->tasks, path.text, O_RDONLY | O_CLOEXEC));
        if (*fd < 0)
            return false;
        keep = ms_fd_can_spare(*fd);
    }
    ssize_t got = ms_note_if_short(pread(*fd, text, size - 1, 0));
    if (!keep)
        ms_close_at(fd);
    text[MS_MAX(got, 0)] = '\0';
    return got > 0;
}

struct ms_statm ms_process_resident(struct ms_process *process)
{
    char text[128];
    bool exists = ms_process_read_kept_file(process, process->view, "statm", &process->statm, text,
                                            sizeof(text));
    char *rest = exists ? strchr(text, ' ') : NULL;
    uint64_t all = rest ? strtoull(rest, &rest, 10) : 0;
    uint64_t files = rest ? strtoull(rest, NULL, 10) : 0;
    return (struct ms_statm){.all = all * ms_kernel_page_size(),
                             .files = MS_MIN(files, all) * ms_kernel_page_size()};
}

uint64_t ms_process_cpu_time(const struct ms_process *process)
{
    return ms_cpu_time_of(process->pid);
}

bool ms_process_shares_only_cpu(const struct ms_process *process)
{
    cpu_set_t ours;
    cpu_set_t theirs;
    return sched_getaffinity(0, sizeof(ours), &ours) == 0 && CPU_COUNT(&ours) == 1 &&
           sched_getaffinity(process->view, sizeof(theirs), &theirs) == 0 &&
           CPU_EQUAL(&ours, &theirs);
}

size_t ms_process_descriptor_count(const struct ms_process *process)
{
    /* From Linux 6.2 the folder's size is the count. */
    struct stat info;
    if (ms_note_if_short(fstatat(process->tasks, view_path(process, "fd").text, &info, 0)) == 0 &&
        info.st_size > 0)
        return (size_t)info.st_size;
    ms_pid_list numbers = {0};
    ms_list_ids(process->tasks, view_path(process, "fd").text, &numbers);
    free(numbers.items);
    return numbers.count;
}

struct ms_process_origin ms_process_origin(const struct ms_process *process)
{
    if (process->core)
        return process->core_ops->origin(process->core);
    struct ms_stat line = read_stat(process, process->view);
    time_t uptime = (time_t)(ms_clock_read(CLOCK_BOOTTIME) / MS_SECOND);
    time_t start = (time_t)line.field[MS_STAT_START_TIME] / sysconf(_SC_CLK_TCK);
    return (struct ms_process_origin){
        .started = line.field[MS_STAT_FLAGS] ? time(NULL) - uptime + start : 0,
        .stack_top = line.field[MS_STAT_STACK]};
}
