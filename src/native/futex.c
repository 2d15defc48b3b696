#include "memspy/native/futex.h"

#include <linux/futex.h>

#define CONTENDED 2
#define THREAD_ID_MAX (1 << 22)
#define KIND_ROBUST 16
#define KIND_INHERITS_PRIORITY 32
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

pid_t ms_mutex_owner(struct ms_reader *reader, struct ms_futex_wait wait)
{
    struct mutex mutex;
    if (wait.address % sizeof(uint64_t) || !ms_peek(reader, wait.address, &mutex, sizeof(mutex)) ||
        mutex.kind >= KIND_LIMIT || mutex.owner <= 0 || mutex.owner > THREAD_ID_MAX ||
        mutex.users - 1 >= THREAD_ID_MAX)
        return 0;
    if (mutex.kind & (KIND_ROBUST | KIND_INHERITS_PRIORITY))
        return (mutex.word & FUTEX_TID_MASK) == (uint32_t)mutex.owner ? mutex.owner : 0;
    bool is_plain = !wait.inherits_priority && !mutex.links[0] && !mutex.links[1];
    return is_plain && wait.expected == CONTENDED && mutex.word == CONTENDED ? mutex.owner : 0;
}
