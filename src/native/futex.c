#include "memspy/native/futex.h"

#include <linux/futex.h>

/* The value of a mutex that has waiters, the kernel's largest thread id, and glibc's kinds. */
#define CONTENDED 2
#define THREAD_ID_MAX (1 << 22)
#define KIND_ROBUST 16
#define KIND_INHERITS_PRIORITY 32
#define KIND_SHARED 128
#define KIND_LIMIT 1024

/* The start of a pthread_mutex_t. */
struct mutex {
    uint32_t word;
    uint32_t count;
    int32_t owner;
    uint32_t users;
    uint32_t kind;
    uint32_t spins;
    uint64_t links[2];
};

static bool is_held(const struct mutex *mutex, struct ms_futex_wait wait)
{
    if (mutex->kind >= KIND_LIMIT || mutex->owner <= 0 || mutex->owner > THREAD_ID_MAX ||
        mutex->users - 1 >= THREAD_ID_MAX)
        return false;
    if (mutex->kind & (KIND_ROBUST | KIND_INHERITS_PRIORITY))
        return (mutex->word & FUTEX_TID_MASK) == (uint32_t)mutex->owner;
    return !wait.inherits_priority && !mutex->links[0] && !mutex->links[1] &&
           wait.expected == CONTENDED && mutex->word == CONTENDED;
}

struct ms_mutex ms_mutex_read(struct ms_reader *reader, struct ms_futex_wait wait)
{
    struct mutex mutex;
    return wait.address % sizeof(uint64_t) == 0 &&
                   ms_peek(reader, wait.address, &mutex, sizeof(mutex)) && is_held(&mutex, wait)
               ? (struct ms_mutex){.owner = mutex.owner, .is_shared = mutex.kind & KIND_SHARED}
               : (struct ms_mutex){0};
}
