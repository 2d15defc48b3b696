#include "memspy/target/perf_event.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/target/arch.h"

/* The bytes in a log: a power of two of pages, and few, since they count as locked memory. */
#define LOG_SIZE MS_MAX(4 * MS_PAGE_SIZE, ms_kernel_page_size())
/* The inode number that the kernel gives the initial user namespace. */
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU
/* A hit's cost is that of the fastest of these rounds of hits, which discounts preemption. */
#define TRIAL_ROUNDS 5
#define TRIAL_HITS 40
/* The cost of a hit if it cannot be measured: that on a slow virtual machine. */
#define ASSUMED_HIT_COST (13 * MS_MICROSECOND)

/* Before Linux 5.13 an event outlives exec, and the new program ignores the signal too. */
static atomic_bool ends_at_exec = true;

int ms_perf_event_signal(const struct ms_status *thread, int preferred)
{
    const int choices[] = {preferred, SIGURG, SIGWINCH};
    for (size_t i = 0; i < MS_COUNT(choices); i++) {
        if (choices[i] &&
            !((thread->caught_signals | thread->blocked_signals) >> (choices[i] - 1) & 1))
            return choices[i];
    }
    return 0;
}

static struct perf_event_attr common_attributes(uint64_t period)
{
    return (struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                    .sample_period = period,
                                    .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
                                    .disabled = 1,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1,
                                    .remove_on_exec = ends_at_exec};
}

static struct perf_event_attr breakpoint_attributes(struct ms_breakpoint breakpoint,
                                                    uint64_t period)
{
    static const unsigned types[] = {[MS_ON_EXECUTE] = HW_BREAKPOINT_X,
                                     [MS_ON_WRITE] = HW_BREAKPOINT_W,
                                     [MS_ON_ACCESS] = HW_BREAKPOINT_RW,
                                     [MS_ON_BYTE_ACCESS] = HW_BREAKPOINT_RW};
    struct perf_event_attr attributes = common_attributes(period);
    attributes.type = PERF_TYPE_BREAKPOINT;
    attributes.bp_type = types[breakpoint.trigger];
    attributes.sample_type = PERF_SAMPLE_REGS_USER;
    attributes.sample_regs_user = MS_PERF_ARGUMENT_REGISTERS;
    attributes.bp_addr = breakpoint.address;
    attributes.bp_len = breakpoint.trigger == MS_ON_BYTE_ACCESS ? 1 : sizeof(uint64_t);
    return attributes;
}

static int open_descriptor(struct perf_event_attr attributes, pid_t tid)
{
    int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0 || errno != EINVAL || !attributes.remove_on_exec)
        return fd;
    attributes.remove_on_exec = 0;
    fd = (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    ends_at_exec = fd < 0;
    return fd;
}

static bool is_in_initial_user_namespace(void)
{
    struct stat own;
    return stat("/proc/self/ns/user", &own) < 0 || own.st_ino == INITIAL_USER_NAMESPACE;
}

/*
 * Directs the event's signals to @tid. The kernel records who set the owner, and drops each signal
 * unless that was the thread's own user or the machine's root. No capability counts. So the root of
 * a user namespace takes the thread's user as its real one for this call, on the calling thread
 * alone.
 */
static int direct_signals(int fd, pid_t tid)
{
    struct f_owner_ex owner = {F_OWNER_TID, tid};
    struct ms_status status;
    uid_t own = getuid();
    if (geteuid() == 0 && is_in_initial_user_namespace())
        return fcntl(fd, F_SETOWN_EX, &owner);
    if (ms_status_read(tid, &status) < 0)
        return -1;
    if (status.real_uid == own || status.real_uid == geteuid())
        return fcntl(fd, F_SETOWN_EX, &owner);
    if (syscall(SYS_setresuid, status.real_uid, -1, -1) < 0)
        return -1;
    int result = fcntl(fd, F_SETOWN_EX, &owner);
    syscall(SYS_setresuid, own, -1, -1);
    return result;
}

/*
 * Opens an event that sends @signal. F_SETSIG comes first: the default, SIGIO, would kill the
 * target.
 */
static int open_event(struct ms_perf_event *event, struct perf_event_attr attributes, pid_t tid,
                      int signal, struct ms_error *err)
{
    *event = (struct ms_perf_event){.fd = open_descriptor(attributes, tid),
                                    .signal = signal,
                                    .period = attributes.sample_period};
    if (event->fd >= 0 && fcntl(event->fd, F_SETSIG, signal) == 0 &&
        direct_signals(event->fd, tid) == 0 && fcntl(event->fd, F_SETFL, O_ASYNC) == 0)
        return 0;
    ms_close_at(&event->fd);
    return ms_fail(err, errno == ESRCH ? MS_ERR_GONE : MS_ERR_DENIED,
                   "no breakpoint can be set in thread %d: %s", tid, strerror(errno));
}

int ms_perf_event_open_breakpoint(struct ms_perf_event *event, pid_t tid, int signal,
                                  struct ms_error *err)
{
    struct ms_breakpoint nowhere = {.trigger = MS_ON_EXECUTE, .address = MS_PAGE_SIZE};
    return open_event(event, breakpoint_attributes(nowhere, 1), tid, signal, err);
}

static struct perf_event_attr clock_attributes(uint64_t period)
{
    struct perf_event_attr attributes = common_attributes(period);
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_TASK_CLOCK;
    return attributes;
}

int ms_perf_event_open_clock(struct ms_perf_event *event, pid_t tid, int signal, uint64_t period,
                             struct ms_error *err)
{
    return open_event(event, clock_attributes(period), tid, signal, err);
}

static bool map_log(struct ms_perf_event *event, size_t size)
{
    if (event->log)
        return true;
    void *log =
        mmap(NULL, ms_kernel_page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, event->fd, 0);
    event->log = log == MAP_FAILED ? NULL : log;
    event->log_size = size;
    return event->log;
}

/*
 * The kernel counts a minor fault once it has been handled. A signal sent before that, as by
 * PERF_COUNT_SW_PAGE_FAULTS, would interrupt a fault that waits for a FUSE server.
 */
static struct perf_event_attr fault_attributes(uint64_t period)
{
    struct perf_event_attr attributes = common_attributes(period);
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_PAGE_FAULTS_MIN;
    attributes.sample_type = PERF_SAMPLE_ADDR;
    return attributes;
}

int ms_perf_event_open_faults(struct ms_perf_event *event, pid_t tid, int signal, uint64_t period,
                              struct ms_error *err)
{
    if (open_event(event, fault_attributes(period), tid, signal, err) < 0)
        return -1;
    map_log(event, ms_kernel_page_size());
    return 0;
}

void ms_perf_event_open_fault_log(struct ms_perf_event *event, pid_t tid, uint64_t period,
                                  bool in_kernel)
{
    struct perf_event_attr attributes = fault_attributes(period);
    attributes.exclude_kernel = !in_kernel;
    attributes.exclude_user = in_kernel;
    *event = (struct ms_perf_event){.fd = open_descriptor(attributes, tid), .period = period};
    if (event->fd >= 0 && map_log(event, ms_kernel_page_size()))
        ms_perf_event_switch(event, true);
    else
        ms_perf_event_close(event);
}

void ms_perf_event_close(struct ms_perf_event *event)
{
    if (event->log)
        munmap(ms_steal(event->log), ms_kernel_page_size() + event->log_size);
    ms_close_at(&event->fd);
    event->is_on = false;
}

void ms_perf_event_switch(struct ms_perf_event *event, bool on)
{
    if (event->is_on != on)
        ioctl(event->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    event->is_on = on;
}

void ms_perf_event_enable_once(struct ms_perf_event *event)
{
    /* The argument is added to the limit, which stays from an earlier call if nothing fired. */
    event->is_on = ioctl(event->fd, PERF_EVENT_IOC_REFRESH, event->has_limit ? 0 : 1) == 0;
    event->has_limit = true;
}

void ms_perf_event_note_limit(struct ms_perf_event *event)
{
    event->has_limit = event->is_on = false;
}

static void set_signalling(struct ms_perf_event *event, bool is_silent, bool is_muted)
{
    if ((is_silent || is_muted) != (event->is_silent || event->is_muted))
        fcntl(event->fd, F_SETFL, is_silent || is_muted ? 0 : O_ASYNC);
    event->is_silent = is_silent;
    event->is_muted = is_muted;
}

void ms_perf_event_mute(struct ms_perf_event *event, bool is_muted)
{
    set_signalling(event, event->is_silent, is_muted);
}

/* Sets the period, which also restarts the count towards the next signal. */
static void set_period(struct ms_perf_event *event, uint64_t period)
{
    if ((period > 1 || event->period > 1) && ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &period) == 0)
        event->period = period;
}

void ms_perf_event_aim(struct ms_perf_event *event, struct ms_breakpoint breakpoint,
                       uint64_t period)
{
    ms_perf_event_switch(event, false);
    set_signalling(event, false, event->is_muted);
    set_period(event, period);
    event->is_watchpoint = breakpoint.trigger != MS_ON_EXECUTE;
    struct perf_event_attr attributes = breakpoint_attributes(breakpoint, event->period);
    ioctl(event->fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes);
    ms_perf_event_take_count(event);
}

void ms_perf_event_set(struct ms_perf_event *event, struct ms_breakpoint breakpoint)
{
    ms_perf_event_aim(event, breakpoint, 1);
    ms_perf_event_switch(event, true);
}

bool ms_perf_event_set_silent(struct ms_perf_event *event, uint64_t address)
{
    ms_perf_event_aim(event, (struct ms_breakpoint){.trigger = MS_ON_EXECUTE, .address = address},
                      1);
    if (!map_log(event, LOG_SIZE))
        return false;
    struct perf_event_mmap_page *log = event->log;
    set_signalling(event, true, event->is_muted);
    __atomic_store_n(&log->data_tail, log->data_head, __ATOMIC_RELEASE);
    ms_perf_event_switch(event, true);
    return true;
}

bool ms_perf_event_open_profile(struct ms_perf_event *event, pid_t tid, uint64_t period)
{
    struct perf_event_attr attributes = clock_attributes(period);
    attributes.sample_type = PERF_SAMPLE_IP;
    *event = (struct ms_perf_event){.fd = open_descriptor(attributes, tid), .period = period};
    if (event->fd < 0)
        return false;
    map_log(event, LOG_SIZE);
    ms_perf_event_switch(event, true);
    return true;
}

union log_entry {
    struct perf_event_header header;
    uint64_t words[4]; /* the header, and then an address, or the register ABI and two registers */
};

/* Takes the oldest sample. *@is_full tells whether later ones may not have fitted. */
static bool next_entry(struct ms_perf_event *event, union log_entry *ret, bool *is_full)
{
    struct perf_event_mmap_page *log = event->log;
    const uint64_t *words = (const uint64_t *)((const char *)log + ms_kernel_page_size());
    uint64_t head = __atomic_load_n(&log->data_head, __ATOMIC_ACQUIRE);
    *is_full = head - log->data_tail > event->log_size - 2 * sizeof(*ret);
    while (log->data_tail != head) {
        for (size_t i = 0; i < MS_COUNT(ret->words); i++)
            ret->words[i] =
                words[(log->data_tail / sizeof(*words) + i) % (event->log_size / sizeof(*words))];
        __atomic_store_n(&log->data_tail,
                         ret->header.size ? log->data_tail + ret->header.size : head,
                         __ATOMIC_RELEASE);
        if (ret->header.type == PERF_RECORD_SAMPLE)
            return true;
    }
    return false;
}

enum ms_log_entry ms_perf_event_next_call(struct ms_perf_event *event, uint64_t arguments[2])
{
    union log_entry entry;
    bool is_full;
    bool has_entry = next_entry(event, &entry, &is_full);
    if (has_entry)
        ms_arch_perf_arguments(entry.words + 2, arguments);
    return is_full ? MS_LOG_GAP : has_entry ? MS_LOG_CALL : MS_LOG_END;
}

bool ms_perf_event_next_sample(struct ms_perf_event *event, uint64_t *address)
{
    union log_entry entry;
    bool is_full;
    if (!event->log || !next_entry(event, &entry, &is_full))
        return false;
    *address = entry.words[1];
    return true;
}

void ms_perf_event_prepare_delay(struct ms_perf_event *event, uint64_t delay)
{
    ms_perf_event_switch(event, false);
    set_period(event, delay);
}

void ms_perf_event_set_delay(struct ms_perf_event *event, uint64_t delay)
{
    ms_perf_event_prepare_delay(event, delay);
    ms_perf_event_switch(event, true);
}

struct ms_perf_event_count ms_perf_event_take_count(struct ms_perf_event *event)
{
    struct ms_perf_event_count before = event->counted;
    uint64_t values[2];
    if (read(event->fd, values, sizeof(values)) == sizeof(values))
        event->counted = (struct ms_perf_event_count){.hits = values[0], .time = values[1]};
    return (struct ms_perf_event_count){.hits = event->counted.hits - before.hits,
                                        .time = event->counted.time - before.time};
}

uint64_t ms_perf_event_hit_cost(void)
{
    volatile uint64_t word = 0;
    struct ms_breakpoint breakpoint = {.trigger = MS_ON_WRITE, .address = (uintptr_t)&word};
    struct ms_perf_event event = {.fd = open_descriptor(breakpoint_attributes(breakpoint, 0), 0)};
    uint64_t least = MS_NEVER;
    ms_perf_event_switch(&event, true);
    for (int round = 0; round < TRIAL_ROUNDS; round++) {
        uint64_t start = ms_now();
        for (uint64_t i = 0; i < TRIAL_HITS; i++)
            word = i;
        least = MS_MIN(least, (ms_now() - start) / TRIAL_HITS);
    }
    bool worked = ms_perf_event_take_count(&event).hits;
    ms_perf_event_close(&event);
    return worked ? least : ASSUMED_HIT_COST;
}
