#include "memspy/target/musl_threads.h"

#include "memspy/base/alloc.h"

/* Bounds on the walks, which a corrupt list would make endless. */
#define THREADS_MAX (1 << 17)
#define WAITERS_MAX 1024
#define THREAD_ID_MAX (1 << 22)
/* The most words of a range that are searched for a condition variable. */
#define RANGE_WORDS_MAX 64
/* The detach_state of a thread that can be joined, and the barrier of a waiter that sleeps. */
#define JOINABLE 2
#define BARRIER_CLOSED 2

/*
 * Word numbers in a struct pthread, which starts with its own address. The ring's links are side by
 * side, and the word after the thread's id starts with its detach_state.
 */
static const struct layout {
    size_t previous;
    size_t tid;
} layouts[] = {
    {.previous = 2, .tid = 6}, /* where thread-local data lies below it, as on x86-64 */
    {.previous = 1, .tid = 4}, /* where it lies above, as on aarch64 */
};

#define THREAD_WORDS 8

struct thread {
    pid_t tid; /* 0 if it is no live thread */
    uint64_t next;
    uint64_t detach_state; /* its address */
};

static struct thread read_thread(struct ms_reader *reader, uint64_t pthread)
{
    uint64_t words[THREAD_WORDS];
    if (!pthread || !ms_peek(reader, pthread, words, sizeof(words)) || words[0] != pthread)
        return (struct thread){0};
    for (const struct layout *layout = layouts; layout < layouts + MS_COUNT(layouts); layout++) {
        uint32_t tid = (uint32_t)words[layout->tid];
        uint64_t next = words[layout->previous + 1];
        uint64_t of_next[THREAD_WORDS];
        if (tid && tid <= THREAD_ID_MAX && ms_peek(reader, next, of_next, sizeof(of_next)) &&
            of_next[0] == next && of_next[layout->previous] == pthread)
            return (struct thread){.tid = (pid_t)tid,
                                   .next = next,
                                   .detach_state = pthread + (layout->tid + 1) * sizeof(uint64_t)};
    }
    return (struct thread){0};
}

pid_t ms_musl_thread_id(struct ms_reader *reader, uint64_t pthread)
{
    return read_thread(reader, pthread).tid;
}

uint64_t ms_musl_thread_find(struct ms_reader *reader, uint64_t start, pid_t tid,
                             struct ms_map *seen)
{
    const struct ms_map_entry *entry = ms_map_find(seen, (uint64_t)tid);
    uint64_t pthread = entry ? entry->number : 0;
    if (ms_musl_thread_id(reader, pthread) == tid)
        return pthread;
    /* A new thread follows its maker in the ring, so it is usually found at once. */
    ms_map_clear(seen);
    pthread = start;
    for (size_t count = 0; count < THREADS_MAX; count++) {
        struct thread thread = read_thread(reader, pthread);
        if (thread.tid == tid)
            return pthread;
        if (!thread.tid || ms_map_find(seen, (uint64_t)thread.tid))
            break;
        ms_map_put(seen, (uint64_t)thread.tid)->number = pthread;
        pthread = thread.next;
    }
    return 0;
}

pid_t ms_musl_joined_thread(struct ms_reader *reader, uint64_t futex)
{
    uint32_t state;
    if (!ms_peek(reader, futex, &state, sizeof(state)) || state != JOINABLE)
        return 0;
    for (const struct layout *layout = layouts; layout < layouts + MS_COUNT(layouts); layout++) {
        struct thread thread = read_thread(reader, futex - (layout->tid + 1) * sizeof(uint64_t));
        if (thread.detach_state == futex)
            return thread.tid;
    }
    return 0;
}

/* A thread that waits on a condition variable sleeps on the barrier of this, on its own stack. */
struct waiter {
    uint64_t previous;
    uint64_t next;
    uint32_t state;
    uint32_t barrier;
};

/* Returns the first waiter in the list of the one at @address, or 0. */
static uint64_t first_waiter(struct ms_reader *reader, uint64_t address)
{
    for (size_t count = 0; count < WAITERS_MAX; count++) {
        struct waiter waiter;
        if (!ms_peek(reader, address, &waiter, sizeof(waiter)) || waiter.barrier != BARRIER_CLOSED)
            break;
        if (!waiter.previous)
            return address;
        address = waiter.previous;
    }
    return 0;
}

bool ms_musl_awaits_condition(struct ms_reader *reader, const struct ms_syscall *call,
                              struct ms_range range)
{
    uint64_t address = call->arguments[0] - offsetof(struct waiter, barrier);
    if (address % sizeof(uint64_t) || (uint32_t)call->arguments[2] != BARRIER_CLOSED)
        return false;
    uint64_t words[RANGE_WORDS_MAX];
    size_t count = MS_MIN((range.end - range.start) / sizeof(uint64_t), RANGE_WORDS_MAX);
    if (!ms_peek(reader, range.start, words, count * sizeof(uint64_t)))
        return false;
    /* The variable points at its first waiter. */
    uint64_t first = first_waiter(reader, address);
    for (size_t i = 0; first && i < count; i++) {
        if (words[i] == first)
            return true;
    }
    return false;
}
