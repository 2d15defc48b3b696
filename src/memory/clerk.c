#include "memspy/memory/clerk.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"

#define NICENESS 5
/* Readings thin out as a recording goes on, and get one part in this many of the time at most. */
#define READING_INTERVAL_MIN (100 * MS_MILLISECOND)
#define READING_INTERVAL_MAX (2 * MS_SECOND)
#define READINGS_PER_AGE 100
#define READING_SHARE 5
#define READING_SHARE_ON_ONE_CPU 200
#define FINAL_PATIENCE (5 * MS_SECOND)

struct ms_account {
    struct ms_clerk *clerk;
    struct ms_process_label *process;
    uint64_t opened_at;
    uint64_t due;
    struct ms_books books;
    struct ms_roster roster;
    atomic_bool is_closed;

    /* Under the clerk's lock. */
    ms_blocks inbox;
    unsigned blind_spots;
    struct ms_survey survey;
};

struct ms_clerk {
    struct ms_mailbox *mailbox;
    pthread_t thread;
    bool has_thread;
    sem_t bell;
    atomic_bool is_dismissed;
    pthread_mutex_t lock;
    MS_VEC(struct ms_account *) accounts;
};

static void account_destroy(struct ms_account *account)
{
    ms_vec_each(block, &account->inbox)
        ms_birth_release(block->birth);
    ms_vec_free(&account->inbox);
    ms_roster_free(&account->roster);
    ms_books_close(&account->books);
    ms_process_label_release(account->process);
    free(account);
}

static void bring_up_to_date(struct ms_account *account, size_t accounts)
{
    struct ms_clerk *clerk = account->clerk;
    struct ms_memory_news news = {0};
    uint64_t start = ms_now();
    uint64_t cpu_time = ms_clock_read(CLOCK_THREAD_CPUTIME_ID);
    /* Taken before the map is read, so that every block in it is on that map. */
    pthread_mutex_lock(&clerk->lock);
    ms_blocks inbox = account->inbox;
    account->inbox = (ms_blocks){0};
    unsigned blind_spots = account->blind_spots;
    pthread_mutex_unlock(&clerk->lock);
    ms_vec_each(block, &inbox)
        ms_roster_add(&account->roster, *block, &news);
    ms_vec_free(&inbox);

    struct ms_statement statement;
    if (ms_books_read(&account->books, &statement)) {
        statement.process = ms_process_label_share(account->process);
        statement.blind_spots |= blind_spots;
        ms_vec_push(&news.statements, statement);
        ms_roster_check(&account->roster, &account->books, &news);
    }
    ms_mailbox_post(clerk->mailbox, &news, true);
    ms_memory_news_free(&news);
    pthread_mutex_lock(&clerk->lock);
    account->survey = account->books.survey;
    pthread_mutex_unlock(&clerk->lock);

    uint64_t interval =
        MS_MIN((start - account->opened_at) / READINGS_PER_AGE, READING_INTERVAL_MAX);
    uint64_t cost = ms_clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_time;
    bool is_in_the_way =
        account->books.readings > 1 && ms_process_shares_only_cpu(&account->books.process);
    account->due =
        start +
        MS_MAX(MS_MAX(interval, READING_INTERVAL_MIN),
               cost * (is_in_the_way ? READING_SHARE_ON_ONE_CPU : READING_SHARE) * accounts);
}

/* The open account that is due first, or NULL. */
static struct ms_account *next_account(struct ms_clerk *clerk, size_t *count)
{
    struct ms_account *next = NULL;
    struct ms_account *closed = NULL;
    pthread_mutex_lock(&clerk->lock);
    for (size_t i = clerk->accounts.count; i-- > 0;) {
        struct ms_account *account = clerk->accounts.items[i];
        if (account->is_closed && !closed) {
            closed = account;
            ms_vec_remove(&clerk->accounts, i);
        } else if (!account->is_closed && (!next || account->due < next->due)) {
            next = account;
        }
    }
    *count = clerk->accounts.count;
    pthread_mutex_unlock(&clerk->lock);
    if (closed)
        account_destroy(closed);
    return next;
}

static void *work(void *context)
{
    struct ms_clerk *clerk = context;
    id_t self = (id_t)gettid();
    prctl(PR_SET_NAME, "memspy-clerk");
    setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + NICENESS);
    while (!clerk->is_dismissed) {
        size_t count;
        struct ms_account *account = next_account(clerk, &count);
        struct timespec due = ms_timespec(account ? account->due : ms_now() + MS_SECOND);
        if (sem_clockwait(&clerk->bell, CLOCK_MONOTONIC, &due) < 0 && errno == ETIMEDOUT && account)
            bring_up_to_date(account, count);
    }
    return NULL;
}

struct ms_clerk *ms_clerk_create(struct ms_mailbox *mailbox)
{
    struct ms_clerk *clerk = ms_alloc(sizeof(*clerk));
    clerk->mailbox = mailbox;
    sem_init(&clerk->bell, 0, 0);
    pthread_mutex_init(&clerk->lock, NULL);
    return clerk;
}

bool ms_clerk_destroy(struct ms_clerk *clerk)
{
    struct timespec deadline = ms_timespec(ms_now() + FINAL_PATIENCE);
    clerk->is_dismissed = true;
    sem_post(&clerk->bell);
    if (clerk->has_thread && pthread_clockjoin_np(clerk->thread, NULL, CLOCK_MONOTONIC, &deadline))
        return false;
    ms_vec_each(account, &clerk->accounts)
        account_destroy(*account);
    ms_vec_free(&clerk->accounts);
    pthread_mutex_destroy(&clerk->lock);
    free(clerk);
    return true;
}

struct ms_account *ms_account_open(struct ms_clerk *clerk, struct ms_process_label *process,
                                   const struct ms_runtime *runtime)
{
    /* Started from the sampler, the thread has every signal blocked. */
    clerk->has_thread = clerk->has_thread || pthread_create(&clerk->thread, NULL, work, clerk) == 0;
    if (!clerk->has_thread)
        ms_shortage_note(ENOMEM);
    struct ms_error ignored;
    ms_autofree struct ms_account *account = ms_alloc(sizeof(*account));
    if (!clerk->has_thread || ms_shortage_of_fds() ||
        ms_process_open(&account->books.process, process->pid, &ignored) < 0)
        return NULL;
    account->clerk = clerk;
    account->process = ms_process_label_share(process);
    account->books.runtime = *runtime;
    account->opened_at = ms_now();
    pthread_mutex_lock(&clerk->lock);
    ms_vec_push(&clerk->accounts, account);
    pthread_mutex_unlock(&clerk->lock);
    sem_post(&clerk->bell);
    return ms_steal(account);
}

void ms_account_visit(struct ms_account *account, ms_blocks *blocks, unsigned blind_spots,
                      struct ms_survey *survey)
{
    if (pthread_mutex_trylock(&account->clerk->lock) != 0)
        return;
    ms_vec_each(block, blocks)
        ms_vec_push(&account->inbox, *block);
    blocks->count = 0;
    account->blind_spots = blind_spots;
    *survey = account->survey;
    pthread_mutex_unlock(&account->clerk->lock);
}

void ms_account_close(struct ms_account *account)
{
    sem_t *bell = &account->clerk->bell;
    account->is_closed = true;
    sem_post(bell);
}
