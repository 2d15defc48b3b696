#include "memspy/target/alarm.h"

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

#define LOG_SIZE (4 * MS_PAGE_SIZE)
/* The inode that the kernel gives to that namespace. */
#define FIRST_USER_NAMESPACE 0xEFFFFFFDU
#define TRIAL_ROUNDS 5
#define TRIAL_HITS 40
/* If the trial fails: a slow virtual machine's. */
#define ASSUMED_HIT_COST (13 * MS_MICROSECOND)

/* Before Linux 5.13 an event outlives exec, and the new program ignores the signal too. */
static atomic_bool ends_at_exec = true;

int ms_alarm_signal(const struct ms_status *thread, int preferred)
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
    struct perf_event_attr event = common_attributes(period);
    event.type = PERF_TYPE_BREAKPOINT;
    event.bp_type = types[breakpoint.trigger];
    event.sample_type = PERF_SAMPLE_REGS_USER;
    event.sample_regs_user = MS_PERF_ARGUMENT_REGISTERS;
    event.bp_addr = breakpoint.address;
    event.bp_len = breakpoint.trigger == MS_ON_BYTE_ACCESS ? 1 : sizeof(uint64_t);
    return event;
}

static int open_event(struct perf_event_attr event, pid_t tid)
{
    int fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0 || errno != EINVAL || !event.remove_on_exec)
        return fd;
    event.remove_on_exec = 0;
    fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    ends_at_exec = fd < 0;
    return fd;
}

static bool is_in_first_user_namespace(void)
{
    struct stat own;
    return stat("/proc/self/ns/user", &own) < 0 || own.st_ino == FIRST_USER_NAMESPACE;
}

/*
 * The kernel notes who names an event's thread, and drops each signal unless that was the thread's
 * own user or the machine's root. No capability counts. So the root of a user namespace takes the
 * thread's user as its real one for this call, on the calling thread alone.
 */
static int direct_signals(int fd, pid_t tid)
{
    struct f_owner_ex owner = {F_OWNER_TID, tid};
    struct ms_status status;
    uid_t own = getuid();
    if (geteuid() == 0 && is_in_first_user_namespace())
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

/* The signal is chosen first: the default one, SIGIO, would end the target. */
static int open_alarm(struct ms_alarm *alarm, struct perf_event_attr event, pid_t tid, int signal,
                      struct ms_error *err)
{
    *alarm = (struct ms_alarm){
        .fd = open_event(event, tid), .signal = signal, .period = event.sample_period};
    if (alarm->fd >= 0 && fcntl(alarm->fd, F_SETSIG, signal) == 0 &&
        direct_signals(alarm->fd, tid) == 0 && fcntl(alarm->fd, F_SETFL, O_ASYNC) == 0)
        return 0;
    ms_close_at(&alarm->fd);
    return ms_fail(err, errno == ESRCH ? MS_ERR_GONE : MS_ERR_DENIED,
                   "no breakpoint can be set in thread %d: %s", tid, strerror(errno));
}

int ms_alarm_open_breakpoint(struct ms_alarm *alarm, pid_t tid, int signal, struct ms_error *err)
{
    struct ms_breakpoint nowhere = {MS_ON_EXECUTE, MS_PAGE_SIZE};
    return open_alarm(alarm, breakpoint_attributes(nowhere, 1), tid, signal, err);
}

static struct perf_event_attr clock_attributes(uint64_t period)
{
    struct perf_event_attr event = common_attributes(period);
    event.type = PERF_TYPE_SOFTWARE;
    event.config = PERF_COUNT_SW_TASK_CLOCK;
    return event;
}

int ms_alarm_open_clock(struct ms_alarm *alarm, pid_t tid, int signal, uint64_t period,
                        struct ms_error *err)
{
    return open_alarm(alarm, clock_attributes(period), tid, signal, err);
}

void ms_alarm_close(struct ms_alarm *alarm)
{
    if (alarm->log)
        munmap(ms_steal(alarm->log), MS_PAGE_SIZE + LOG_SIZE);
    ms_close_at(&alarm->fd);
    alarm->is_on = false;
}

void ms_alarm_switch(struct ms_alarm *alarm, bool on)
{
    if (alarm->is_on != on)
        ioctl(alarm->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    alarm->is_on = on;
}

static void set_voice(struct ms_alarm *alarm, bool is_silent, bool is_muted)
{
    if ((is_silent || is_muted) != (alarm->is_silent || alarm->is_muted))
        fcntl(alarm->fd, F_SETFL, is_silent || is_muted ? 0 : O_ASYNC);
    alarm->is_silent = is_silent;
    alarm->is_muted = is_muted;
}

void ms_alarm_mute(struct ms_alarm *alarm, bool is_muted)
{
    set_voice(alarm, alarm->is_silent, is_muted);
}

/* This also starts the period afresh. */
static void set_period(struct ms_alarm *alarm, uint64_t period)
{
    if ((period > 1 || alarm->period > 1) && ioctl(alarm->fd, PERF_EVENT_IOC_PERIOD, &period) == 0)
        alarm->period = period;
}

void ms_alarm_aim(struct ms_alarm *alarm, struct ms_breakpoint breakpoint, uint64_t period)
{
    ms_alarm_switch(alarm, false);
    set_voice(alarm, false, alarm->is_muted);
    set_period(alarm, period);
    struct perf_event_attr event = breakpoint_attributes(breakpoint, alarm->period);
    ioctl(alarm->fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &event);
    ms_alarm_take_count(alarm);
}

void ms_alarm_set(struct ms_alarm *alarm, struct ms_breakpoint breakpoint)
{
    ms_alarm_aim(alarm, breakpoint, 1);
    ms_alarm_switch(alarm, true);
}

static bool map_log(struct ms_alarm *alarm)
{
    void *log = alarm->log
                    ?: mmap(NULL, MS_PAGE_SIZE + LOG_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
                            alarm->fd, 0);
    alarm->log = log == MAP_FAILED ? NULL : log;
    return alarm->log;
}

bool ms_alarm_set_silent(struct ms_alarm *alarm, uint64_t address)
{
    ms_alarm_aim(alarm, (struct ms_breakpoint){MS_ON_EXECUTE, address}, 1);
    if (!map_log(alarm))
        return false;
    struct perf_event_mmap_page *log = alarm->log;
    set_voice(alarm, true, alarm->is_muted);
    __atomic_store_n(&log->data_tail, log->data_head, __ATOMIC_RELEASE);
    ms_alarm_switch(alarm, true);
    return true;
}

bool ms_alarm_open_profile(struct ms_alarm *alarm, pid_t tid, uint64_t period)
{
    struct perf_event_attr event = clock_attributes(period);
    event.sample_type = PERF_SAMPLE_IP;
    *alarm = (struct ms_alarm){.fd = open_event(event, tid), .period = period};
    if (alarm->fd < 0)
        return false;
    map_log(alarm);
    ms_alarm_switch(alarm, true);
    return true;
}

union log_entry {
    struct perf_event_header header;
    uint64_t words[4]; /* that, and then an address, or the kind of registers and two of them */
};

/* Takes the oldest sample. *@is_full tells whether later ones may not have fitted. */
static bool next_entry(struct ms_alarm *alarm, union log_entry *ret, bool *is_full)
{
    struct perf_event_mmap_page *log = alarm->log;
    const uint64_t *words = (const uint64_t *)((const char *)log + MS_PAGE_SIZE);
    uint64_t head = __atomic_load_n(&log->data_head, __ATOMIC_ACQUIRE);
    *is_full = head - log->data_tail > LOG_SIZE - 2 * sizeof(*ret);
    while (log->data_tail != head) {
        for (size_t i = 0; i < MS_COUNT(ret->words); i++)
            ret->words[i] =
                words[(log->data_tail / sizeof(*words) + i) % (LOG_SIZE / sizeof(*words))];
        __atomic_store_n(&log->data_tail,
                         ret->header.size ? log->data_tail + ret->header.size : head,
                         __ATOMIC_RELEASE);
        if (ret->header.type == PERF_RECORD_SAMPLE)
            return true;
    }
    return false;
}

enum ms_log_entry ms_alarm_next_call(struct ms_alarm *alarm, uint64_t arguments[2])
{
    union log_entry entry;
    bool is_full;
    bool has_entry = next_entry(alarm, &entry, &is_full);
    if (has_entry)
        ms_arch_perf_arguments(entry.words + 2, arguments);
    return is_full ? MS_LOG_GAP : has_entry ? MS_LOG_CALL : MS_LOG_END;
}

bool ms_alarm_next_sample(struct ms_alarm *alarm, uint64_t *pc)
{
    union log_entry entry;
    bool is_full;
    if (!alarm->log || !next_entry(alarm, &entry, &is_full))
        return false;
    *pc = entry.words[1];
    return true;
}

void ms_alarm_prepare_delay(struct ms_alarm *alarm, uint64_t delay)
{
    ms_alarm_switch(alarm, false);
    set_period(alarm, delay);
}

void ms_alarm_set_delay(struct ms_alarm *alarm, uint64_t delay)
{
    ms_alarm_prepare_delay(alarm, delay);
    ms_alarm_switch(alarm, true);
}

struct ms_alarm_count ms_alarm_take_count(struct ms_alarm *alarm)
{
    struct ms_alarm_count before = alarm->counted;
    uint64_t values[2];
    if (read(alarm->fd, values, sizeof(values)) == sizeof(values))
        alarm->counted = (struct ms_alarm_count){values[0], values[1]};
    return (struct ms_alarm_count){alarm->counted.hits - before.hits,
                                   alarm->counted.time - before.time};
}

uint64_t ms_alarm_hit_cost(void)
{
    volatile uint64_t word = 0;
    struct ms_breakpoint breakpoint = {MS_ON_WRITE, (uintptr_t)&word};
    struct ms_alarm alarm = {.fd = open_event(breakpoint_attributes(breakpoint, 0), 0)};
    uint64_t least = MS_NEVER;
    ms_alarm_switch(&alarm, true);
    for (int round = 0; round < TRIAL_ROUNDS; round++) {
        uint64_t start = ms_now();
        for (uint64_t i = 0; i < TRIAL_HITS; i++)
            word = i;
        least = MS_MIN(least, (ms_now() - start) / TRIAL_HITS);
    }
    bool worked = ms_alarm_take_count(&alarm).hits;
    ms_alarm_close(&alarm);
    return worked ? least : ASSUMED_HIT_COST;
}
