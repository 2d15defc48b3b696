/*
 * The processes that a search for hangs looks at: those of the dump, and others that their waits
 * lead to. The others are read when they are first needed, and are never stopped.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/type.h"
#include "memspy/sample/sampled_process.h"
#include "memspy/target/open_files.h"

struct ms_related_process {
    pid_t pid;
    struct ms_sampled_process *sampled;
    struct ms_explanation *explanation; /* of one that is not Python, only the calls */
    bool is_dumped;
    bool has_peers;                        /* see peers.h */
    struct ms_object_reader object_reader; /* only for Python */
    struct ms_read_cache cache;
    bool has_descendants;
    ms_pid_list descendants;
    struct ms_map by_inner_pid; /* of those */
};

/* A zeroed one is empty. */
struct ms_related {
    MS_VEC(struct ms_related_process *) all; /* those of the dump come first */
    struct ms_map by_pid;                    /* NULL for one that cannot be read */
    size_t others;
    struct ms_open_files files;
    struct ms_map semaphores; /* what process_locks.c has found of each, to be freed */
};

/* Adds a process of the dump, whose waits have been read. Both stay the caller's. */
void ms_related_add(struct ms_related *related, struct ms_sampled_process *sampled,
                    struct ms_explanation *explanation);
/* Returns process @pid, or NULL if it cannot be read or too many have been. */
struct ms_related_process *ms_related_get(struct ms_related *related, pid_t pid);
bool ms_related_is_dumped(const struct ms_related *related, pid_t pid);
void ms_related_free(struct ms_related *related);

const ms_pid_list *ms_related_descendants(struct ms_related_process *process);
/* Returns the id of the descendant that @process knows as @inner_pid, or 0. */
pid_t ms_related_find_descendant(struct ms_related_process *process, uint64_t inner_pid);
/* Returns the path of the program that a process runs, or NULL. The caller frees it. */
char *ms_program_of(pid_t pid);

/*
 * Returns a number that stays the same for as long as @thread sleeps in the wait that it was read
 * in, and 0 once it has left that.
 */
uint64_t ms_related_sleep_id(struct ms_related_process *process,
                             const struct ms_explained_thread *thread);
