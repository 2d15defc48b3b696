/*
 * The state of a process that is being sampled, and of its threads. It is followed through exec.
 * The sampler owns it, and dump/, memory/ and `memspy heap` use it too.
 */
#pragma once

#include "memspy/native/stack.h"
#include "memspy/python/names.h"
#include "memspy/python/thread.h"
#include "memspy/sample/account_thread.h"
#include "memspy/sample/call_sites.h"
#include "memspy/sample/cpu_accounts.h"
#include "memspy/sample/page_samples.h"
#include "memspy/sample/run_queue.h"
#include "memspy/sample/trace.h"
#include "memspy/target/fuse.h"
#include "memspy/target/task.h"
#include "memspy/target/tripwire.h"

#define MS_WAIT_FUNCTION_COUNT 8

/* Identifies what a thread is in the middle of, so that samples can be compared. 0 for nothing. */
struct ms_pause_ids {
    uint64_t callback;
    uint64_t collection;
    uint64_t gil_hold;
};

/* The result of reading a thread once. */
struct ms_reading {
    struct ms_trace *trace;
    unsigned state;
    uint64_t gil;
    struct ms_pause_ids pause_ids;
};

/* The ticks that a sample stands for. */
struct ms_tick_span {
    uint64_t time; /* of the first tick */
    uint64_t weight;
    uint64_t awaiting_cpu; /* the part of the weight in which the thread got no CPU */
    uint64_t preempted;    /* the rest of that of the ticks which found it off a CPU */
    uint64_t samples;
};

static inline void ms_tick_span_add(struct ms_tick_span *sum, struct ms_tick_span span)
{
    sum->time = sum->samples ? sum->time : span.time;
    sum->weight += span.weight;
    sum->awaiting_cpu += span.awaiting_cpu;
    sum->preempted += span.preempted;
    sum->samples += span.samples;
}

enum ms_stop_request {
    MS_STOP_NONE,
    MS_STOP_BY_CLOCK,
    MS_STOP_BY_INTERRUPT,
};

/* A reading taken without a stop, to use if the stop comes too late to show the same moment. */
struct ms_fallback {
    struct ms_reading reading; /* its trace is NULL if there is no fallback */
    uint64_t fingerprint;
    uint64_t site;
    struct ms_task_usage usage;
    bool is_at_call_site;
    bool was_on_cpu;  /* at some tick, with this fingerprint */
    bool was_checked; /* a later tick found it the same, and tried for its registers */
};

/*
 * Whether the fallback caught the thread in a call. If not, the thread was running Python, and a
 * stop a moment later is as good a sample.
 */
static inline bool ms_fallback_is_in_call(const struct ms_fallback *fallback)
{
    return fallback->reading.trace &&
           (fallback->is_at_call_site || !(fallback->reading.state & MS_STATE_ATTACHED));
}

/* A stop that has been asked for and has not happened yet. */
struct ms_pending_stop {
    enum ms_stop_request request;
    uint64_t asked_at;
    uint64_t ran_at; /* when the thread was last seen running */
    bool wakes_sleeper;
    bool is_in_map_call; /* see map_calls.h */
    bool is_long_sleep;  /* the thread is blocked in a call, and stays seized until that ends */
    bool has_faulted;    /* it slept in a page fault, so its time in the kernel shows no call */
    struct ms_tick_span span;
    struct ms_fallback fallback;
};

struct ms_sampled_process;

struct ms_sampled_thread {
    struct ms_sampled_process *sampled;
    struct ms_task task;
    struct ms_thread_label *label; /* NULL until the thread is first read */
    struct ms_state_owner owner;
    uint64_t next_ring_search; /* for its pthread_t, under musl */
    ms_prefetch_list prefetch;
    struct ms_range last_copied; /* the part of its native stack */
    uint64_t first_seen;
    bool ended;
    bool runs_python; /* when it was last read */

    bool has_run;               /* since its children were last listed */
    uint64_t last_ran_at;       /* when it was last found to have run, or 0 */
    struct ms_task_usage usage; /* when rises.c last counted its faults */
    bool asleep;
    uint64_t run_count;         /* when its current sleep was first seen */
    struct ms_task_view view;   /* of its current sleep */
    struct ms_reading reading;  /* of its current sleep, once taken */
    struct ms_tick_span unsent; /* the ticks of its current sleep that are in no sample yet */
    struct ms_tripwire tripwire;
    uint64_t quiet_looks;      /* polls since it fell asleep, or since its tripwire was set */
    unsigned wasted_tripwires; /* in a row that fired too soon to repay their cost */
    bool is_parked;            /* see parked.h */
    bool was_visited;
    bool is_put_off;         /* its first sleep has yet to be read, and @unread has those ticks */
    bool sleep_is_unwanted;  /* cpu mode needs no samples of its current sleep */
    bool sleep_is_judged;    /* @sleep_is_fragile is valid for its current sleep */
    bool gil_wait_is_judged; /* likewise for @awaits_gil */
    bool awaits_gil;
    bool sleep_is_fragile; /* a signal would break its call */
    uint64_t fragile_until;
    uint64_t fragile_hold;

    struct ms_cpu_account *cpu_account; /* or NULL; its process owns it */
    uint64_t cpu_time_at_tick;          /* when it was last found running, or newly asleep */
    uint64_t awaiting_cpu;              /* of the latest tick's span */

    struct ms_loop_history loop_history;
    struct ms_pause_ids pause_ids; /* of its last sample */

    struct ms_run_history run_history;
    enum ms_cpu_state cpu_state; /* when it was last found running */
    bool has_clock;              /* when it was last to be stopped */
    unsigned stopless_streak;    /* its latest samples in a row that needed no stop */
    unsigned kernel_countdown;   /* set by a sample in the kernel; prompt stops count it down */
    struct ms_pending_stop pending;
    struct ms_tick_span unread;   /* ticks at which another thread's call kept it from being read */
    struct ms_trace *early_trace; /* see early_copy.h; or NULL */
    bool unwinds_in_stop;         /* see ms_stop_plan_unwind */
    unsigned attempts;            /* to read it in this tick */

    /* The registers that a sleeper showed when it was stopped. */
    struct ms_regs sleeper_regs;
    uint64_t sleeper_run_count; /* at that stop */

    uint64_t collector_run_count; /* when its stack was searched for the collector's lists */
    bool is_collector;
};

/* The state of rises.c. Sizes are in bytes. */
struct ms_rises {
    uint64_t resident;   /* at the last poll */
    uint64_t stepped_at; /* when that last rose by much */
    uint64_t older;      /* the unclaimed bytes from before the present piece of work */
    uint64_t place;      /* at which that work was last caught, or 0 */
    bool has_caught;     /* at the last try */
    uint64_t charged_copies;
    uint64_t reserved; /* what samples of page faults may yet claim; 0 if there are none */
    bool is_left;      /* they had left more than that unclaimed, at the last poll */
};

/* The state of sleepers.c. */
struct ms_sleepers {
    bool is_idle;   /* no thread has run since before the last tick, so nothing has changed */
    bool was_still; /* no thread has been seen to run since the last check */
    bool uses_tripwires;
};

/* The state of parked.c. */
struct ms_parked {
    bool are_still; /* none has run, so this tick needs only @others */
    MS_VEC(struct ms_sampled_thread *) others;
    size_t count;
    uint64_t cpu_time;
    uint64_t next_sorting; /* of the threads into the parked ones and the others */
    struct ms_tick_span left_out;
    uint64_t clock; /* the process's CPU time, if @are_still */
    bool has_rest;
    bool has_new_rest;
    uint64_t rest;     /* the CPU time that is not of any living thread */
    uint64_t new_rest; /* a reading of that, which polls have yet to confirm */
};

struct ms_sampled_process {
    struct ms_process process;
    struct ms_reader *memory; /* for mutable data: the process's own reader, or a copy */
    bool unwinds;
    bool ended;
    bool has_python;
    bool has_gil;
    bool cpu_time_is_known;
    pid_t python_ancestor; /* the nearest sampled ancestor that runs Python, or 0 */
    uint64_t first_seen;   /* reset by exec */

    struct ms_error no_python_reason; /* why @has_python is false */
    uint64_t next_search;
    struct ms_python python;
    struct ms_process_label *label;
    struct ms_modules modules;
    struct ms_evaluator evaluator;
    uint64_t main_stack_top;

    /* Its memory, and its end. */
    uint64_t cpu_time; /* this and the next two are of the last gauge */
    uint64_t gauged_size;
    struct ms_size_details details;
    uint64_t next_gauge;
    struct ms_account_job *account; /* or NULL */
    struct ms_page_samples pages;
    struct ms_rises rises;
    struct ms_last_stack last_stack;
    bool awaits_round;         /* its first gauge waits until shared pages are counted */
    int pidfd;                 /* or -1 */
    struct ms_process_end end; /* of its last program, until it is known whether that was exec */

    struct ms_map threads; /* by id */
    uint64_t last_ran_at;  /* of any of them */
    struct ms_sleepers sleepers;
    struct ms_parked parked;
    bool has_put_off_threads;
    bool has_unlisted_children; /* perhaps: a thread has run since they were listed */
    bool thread_ended;
    bool has_new_threads; /* that have no CPU account yet */
    bool is_in_map_call;  /* in this tick, so that any read of its memory would block */
    uint64_t next_map_check;
    uint64_t map_locked_at;
    struct ms_cpu_accounts cpu_accounts;
    uint64_t next_sweep; /* for the full walk of the interpreter's thread states */
    uint64_t swept_generation;

    /* What decides whether its threads may be stopped. */
    struct ms_fuse_check fuse;
    /* The addresses of libc's blocking functions. */
    uint64_t wait_functions[MS_WAIT_FUNCTION_COUNT];
    struct ms_call_sites call_sites;
    size_t fragile_threads;
    uint64_t fragile_counted_at;
    struct {
        uint64_t last_at;
        unsigned in_a_row;
        uint64_t frequent_until;
        uint64_t hold;
    } ignored_signals;
    bool has_searched_libc;

    struct ms_map musl_threads; /* pthread_t by inner id, for ms_musl_thread_find */
    struct ms_thread_names names;
    uint64_t names_read_at;
    uint64_t names_cost; /* the time that reading them took */

    ms_prefetch_list gil_prefetch;
    MS_VEC(uint64_t) gil_holders;
    uint64_t gil_awaited_at; /* when a thread was last seen waiting for a GIL, or 0 */
};

/* Call this when a parked thread has run, or when threads are added or freed. */
static inline void ms_parked_sort_again(struct ms_sampled_process *sampled)
{
    sampled->parked.are_still = sampled->parked.has_new_rest = false;
    sampled->parked.next_sorting = 0;
}

int ms_sampled_process_open(pid_t pid, bool unwinds, struct ms_sampled_process **ret,
                            struct ms_error *err);
/* Takes ownership of @core. */
struct ms_sampled_process *ms_sampled_process_of_core(struct ms_core *core, bool unwinds);
void ms_sampled_process_close(struct ms_sampled_process *sampled);

/* Looks for the interpreter. On failure, @no_python_reason says why. */
bool ms_sampled_process_find_python(struct ms_sampled_process *sampled);
bool ms_sampled_process_is_due_a_search(const struct ms_sampled_process *sampled, uint64_t now);
/* Forgets the program and its threads. Then follows the exec, or sets @ended if there is none. */
void ms_sampled_process_follow_exec(struct ms_sampled_process *sampled);
/* Undoes conclusions drawn from calls that failed because memspy lacked descriptors or memory. */
void ms_sampled_process_recover(struct ms_sampled_process *sampled);
/* Brings the threads and their states up to date, at little cost when nothing has changed. */
void ms_sampled_process_update(struct ms_sampled_process *sampled, uint64_t now);
/* Returns the thread @tid, adding it if it is new. */
struct ms_sampled_thread *ms_sampled_process_thread(struct ms_sampled_process *sampled, pid_t tid,
                                                    uint64_t now);
/* Returns the CPU time used since the last call. */
uint64_t ms_sampled_process_take_cpu_time(struct ms_sampled_process *sampled);
/* Adds ticks that sleeping threads were left out of to their current sleeps. */
void ms_sampled_process_add_sleep(struct ms_sampled_process *sampled, struct ms_tick_span span,
                                  bool only_parked);
/* Returns its objects as they are at each read, with no cache between. */
struct ms_objects ms_live_objects(struct ms_sampled_process *sampled);
/* Reads who holds each GIL into @gil_holders. */
void ms_sampled_process_poll_gils(struct ms_sampled_process *sampled, struct ms_read_cache *cache);
void ms_sampled_process_read_names(struct ms_sampled_process *sampled, struct ms_read_cache *cache);

/* Finds the ids by which Python knows @thread. False if it has ended. */
bool ms_thread_identify(struct ms_sampled_thread *thread);
/* Whether @thread may be in @gil_holders. With subinterpreters, true if any GIL is held. */
bool ms_thread_holds_polled_gil(struct ms_sampled_thread *thread);
/* Keeps the name in the thread's label current. */
void ms_thread_update_name(struct ms_sampled_thread *thread, struct ms_read_cache *cache);
/*
 * Returns the full registers from the thread's last stop, if it has only gone back to sleep since.
 * Otherwise returns those of its view.
 */
const struct ms_regs *ms_thread_registers(const struct ms_sampled_thread *thread);
/* Returns the used part of the stack at @sp. Empty if the memory map must be read again to tell. */
struct ms_range ms_thread_native_stack(const struct ms_sampled_thread *thread, uint64_t sp);
void ms_reading_clear(struct ms_reading *reading);
