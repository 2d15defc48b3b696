/*
 * Reads musl's records of its threads, from 1.2.2, for sample/, dump/, heap/ and python/. Under
 * glibc the kernel or a futex's address tells these things. Each record is known by its contents,
 * so the functions may be asked about any process.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/target/arch.h"

/* Returns the id of the live thread @pthread, in its own namespace, or 0. */
pid_t ms_musl_thread_id(struct ms_reader *reader, uint64_t pthread);

/*
 * Returns the pthread_t of the thread whose id in its own namespace is @tid, or 0. It searches the
 * ring of threads from @start, which is the pthread_t of any. @seen remembers those that it passes.
 */
uint64_t ms_musl_thread_find(struct ms_reader *reader, uint64_t start, pid_t tid,
                             struct ms_map *seen);

/* Returns the id of the thread that a sleeper on @futex joins, or 0. */
pid_t ms_musl_joined_thread(struct ms_reader *reader, uint64_t futex);

/* Whether the futex call @call waits on a condition variable that lies within @range. */
bool ms_musl_awaits_condition(struct ms_reader *reader, const struct ms_syscall *call,
                              struct ms_range range);
