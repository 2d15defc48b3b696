#include "memspy/native/futex.h"

#include <errno.h>
#include <linux/futex.h>
#include <stddef.h>

/* The value of a mutex that has waiters, the kernel's largest thread id, and glibc's kinds. */
#define CONTENDED 2
#define THREAD_ID_MAX (1 << 22)
#define KIND_ROBUST 16
#define KIND_INHERITS_PRIORITY 32
#define KIND_SHARED 128
#define KIND_LIMIT 1024

/* The start of glibc's pthread_mutex_t. */
struct glibc_mutex {
    uint32_t word;
    uint32_t count;
    int32_t owner;
    uint32_t users;
    uint32_t kind;
    uint32_t spins;
    uint64_t links[2];
};

static bool is_held(const struct glibc_mutex *mutex, struct ms_futex_wait wait)
{
    if (mutex->kind >= KIND_LIMIT || mutex->owner <= 0 || mutex->owner > THREAD_ID_MAX ||
        mutex->users - 1 >= THREAD_ID_MAX)
        return false;
    if (mutex->kind & (KIND_ROBUST | KIND_INHERITS_PRIORITY))
        return (mutex->word & FUTEX_TID_MASK) == (uint32_t)mutex->owner;
    return !wait.inherits_priority && !mutex->links[0] && !mutex->links[1] &&
           wait.expected == CONTENDED && mutex->word == CONTENDED;
}

static struct ms_mutex read_glibc(struct ms_reader *reader, struct ms_futex_wait wait)
{
    struct glibc_mutex mutex;
    return ms_peek(reader, wait.address, &mutex, sizeof(mutex)) && is_held(&mutex, wait)
               ? (struct ms_mutex){.address = wait.address,
                                   .owner = mutex.owner,
                                   .is_shared = mutex.kind & KIND_SHARED}
               : (struct ms_mutex){0};
}

/* The bits of musl's types: recursive or error-checking, robust, and inheriting priority. */
#define MUSL_RECORDS_OWNER 15
#define MUSL_INHERITS_PRIORITY 8

/* musl's pthread_mutex_t. One that records its owner is on that thread's list while it is held. */
struct musl_mutex {
    uint32_t type;
    uint32_t word;
    uint32_t waiters;
    uint32_t unused[2];
    uint32_t count;
    uint64_t links[2];
};

static struct ms_mutex read_musl(struct ms_reader *reader, struct ms_futex_wait wait)
{
    struct musl_mutex mutex;
    uint64_t address = wait.address - offsetof(struct musl_mutex, word);
    if (!ms_peek(reader, address, &mutex, sizeof(mutex)) ||
        mutex.type & ~(uint32_t)(MUSL_RECORDS_OWNER | KIND_SHARED) || mutex.unused[0] ||
        mutex.unused[1] || !(mutex.word & FUTEX_WAITERS) ||
        wait.inherits_priority != !!(mutex.type & MUSL_INHERITS_PRIORITY) ||
        (!wait.inherits_priority &&
         (mutex.word != wait.expected || mutex.waiters - 1 >= THREAD_ID_MAX)))
        return (struct ms_mutex){0};
    uint32_t holder = mutex.word & FUTEX_TID_MASK;
    bool has_owner = mutex.type & MUSL_RECORDS_OWNER;
    bool has_owner_ended = has_owner && !holder && mutex.word & FUTEX_OWNER_DIED;
    if (has_owner ? (holder - 1 >= THREAD_ID_MAX && !has_owner_ended) || !mutex.links[0] ||
                        !mutex.links[1]
                  : holder != EBUSY || mutex.links[0] || mutex.links[1])
        return (struct ms_mutex){0};
    return (struct ms_mutex){.address = address,
                             .owner = has_owner ? (pid_t)holder : 0,
                             .has_owner_ended = has_owner_ended,
                             .is_shared = mutex.type & KIND_SHARED};
}

struct ms_mutex ms_mutex_read(struct ms_reader *reader, struct ms_futex_wait wait)
{
    /* A mutex is aligned to a word. glibc's starts with its futex, and musl's has it second. */
    return wait.address % sizeof(uint64_t) ? read_musl(reader, wait) : read_glibc(reader, wait);
}
