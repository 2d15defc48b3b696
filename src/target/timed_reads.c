#include "memspy/target/timed_reads.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/base/vec.h"
#include "memspy/target/status.h"

#define CHECK_INTERVAL (5 * MS_MILLISECOND)
/*
 * After so many checks have found a reader asleep on one item, another starts on the remaining
 * items, and then the first is given up. Checks are counted rather than time, since a reader may
 * only lack a CPU, and memspy as a whole may have been stopped.
 */
#define CHECKS_FOR_RELIEF 2
#define CHECKS_MAX 200
/* The most blocked items that are waited for at once. */
#define READERS_MAX 64

/* The memory that all readers share with memspy. */
struct shared {
    atomic_size_t next_item;
    atomic_size_t current_items[READERS_MAX];
    atomic_flag has_failure;
    struct ms_error failure;
    max_align_t items[];
};

struct reader {
    pid_t pid; /* 0 for a free place */
    int checks;
    size_t item;
};

static _Noreturn void run_reader(struct ms_timed_reads reads, struct shared *shared, size_t place)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Whoever reads memspy's output would otherwise wait for a reader that cannot be killed. */
    closefrom(STDIN_FILENO);
    uint64_t shortages = ms_shortage_count();
    for (size_t i; (i = shared->next_item++) < reads.count;) {
        shared->current_items[place] = i;
        reads.read((char *)shared->items + i * reads.item_size, reads.context);
    }
    struct ms_error failure;
    if (ms_shortage_since(shortages, &failure) < 0 &&
        !atomic_flag_test_and_set(&shared->has_failure))
        shared->failure = failure;
    _exit(0);
}

/* Frees the place of a reader that has ended, or has been blocked for too long. */
static void check_reader(struct reader *reader, size_t item)
{
    struct ms_status status;
    if (waitpid(reader->pid, NULL, WNOHANG) != 0) {
        reader->pid = 0;
        return;
    }
    if (item != reader->item)
        *reader = (struct reader){.pid = reader->pid, .item = item};
    reader->checks += ms_status_read(reader->pid, &status) < 0 || status.state != 'R';
    if (reader->checks < CHECKS_MAX)
        return;
    kill(reader->pid, SIGKILL);
    ms_sleep(CHECK_INTERVAL);
    waitpid(reader->pid, NULL, WNOHANG);
    reader->pid = 0;
}

static int supervise(struct ms_timed_reads reads, struct shared *shared, struct ms_error *err)
{
    struct reader readers[READERS_MAX] = {0};
    for (;; ms_sleep(CHECK_INTERVAL)) {
        size_t free_place = READERS_MAX;
        bool any_lives = false;
        bool any_works = false;
        for (size_t i = 0; i < READERS_MAX; i++) {
            if (readers[i].pid)
                check_reader(&readers[i], shared->current_items[i]);
            free_place = readers[i].pid ? free_place : i;
            any_lives |= readers[i].pid != 0;
            any_works |= readers[i].pid && readers[i].checks < CHECKS_FOR_RELIEF;
        }
        bool has_work = shared->next_item < reads.count;
        if (!has_work && !any_lives)
            return 0;
        if (!has_work || any_works || free_place == READERS_MAX)
            continue;
        pid_t child = fork();
        if (child == 0)
            run_reader(reads, shared, free_place);
        if (child < 0 && !any_lives)
            return ms_fail(err, MS_ERR_SYSTEM, "cannot start a process to read /proc: %s",
                           strerror(errno));
        readers[free_place] = (struct reader){.pid = MS_MAX(child, 0)};
    }
}

int ms_timed_reads_run(struct ms_timed_reads reads, struct ms_error *err)
{
    if (!reads.count)
        return 0;
    size_t bytes = reads.count * reads.item_size;
    struct shared *shared = mmap(NULL, sizeof(*shared) + bytes, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return ms_shortage_explain(ENOMEM, err);
    memcpy(shared->items, reads.items, bytes);
    int result = supervise(reads, shared, err);
    memcpy(reads.items, shared->items, bytes);
    if (result == 0 && atomic_flag_test_and_set(&shared->has_failure))
        result = ms_fail(err, MS_ERR_SHORTAGE, "%s", shared->failure.text);
    munmap(shared, sizeof(*shared) + bytes);
    return result;
}
