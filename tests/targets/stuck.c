/* C code that waits, sits on the GIL, or crashes. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* musl's default kind records no owner. */
#ifdef __GLIBC__
#define PLAIN_KIND PTHREAD_MUTEX_DEFAULT
#else
#define PLAIN_KIND PTHREAD_MUTEX_ERRORCHECK
#endif

static pthread_mutex_t mutexes[4];

/* Each of another kind. */
__attribute__((constructor)) static void make_mutexes(void)
{
    for (int i = 0; i < 4; i++) {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        if (i == 0)
            pthread_mutexattr_settype(&kind, PLAIN_KIND);
        if (i == 1)
            pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
        if (i == 2)
            pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        if (i == 3)
            pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
        pthread_mutex_init(&mutexes[i], &kind);
    }
}

void take(int number)
{
    if (pthread_mutex_lock(&mutexes[number]) != 0)
        abort();
}

void take_at(pthread_mutex_t *shared, int is_new)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PLAIN_KIND);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    if (is_new)
        pthread_mutex_init(shared, &kind);
    pthread_mutex_lock(shared);
}

void join(pthread_t thread)
{
    pthread_join(thread, NULL);
}

static _Atomic int is_wanted;

/* Its caller needs the GIL back, which the caller of the next keeps. */
void take_until_wanted(void)
{
    take(0);
    while (!is_wanted)
        usleep(1000);
}

void want(void)
{
    while (pthread_mutex_trylock(&mutexes[0]) == 0) {
        pthread_mutex_unlock(&mutexes[0]);
        usleep(1000);
    }
    is_wanted = 1;
    take(0);
}

void spin(void)
{
    for (volatile int forever = 1; forever;)
        continue;
}

struct record {
    long key;
    long value;
};

__attribute__((noinline)) static long read_value(const volatile struct record *record)
{
    return record->value; /* NOLINT(clang-analyzer-core.NullDereference): the point of it */
}

long look_up(const struct record *record)
{
    return read_value(record) + 1;
}
