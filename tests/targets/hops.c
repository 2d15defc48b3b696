/*
 * C functions for targets to pass through. Each does something after its call, to keep its frame.
 */
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

typedef void (*callback)(void);

static volatile unsigned long counter;

void hop_one(callback next)
{
    next();
    counter++;
}

void hop_two(callback next)
{
    next();
    counter += 2;
}

static inline __attribute__((always_inline)) void inlined_inner(callback next)
{
    next(); /* line: inlined_inner */
    counter += 3;
}

static inline __attribute__((always_inline)) void inlined_outer(callback next)
{
    inlined_inner(next); /* line: inlined_outer */
    counter += 4;
}

static __attribute__((noinline)) void private_hop(callback next)
{
    inlined_outer(next); /* line: private_hop */
    counter += 5;
}

void public_hop(callback next)
{
    private_hop(next); /* line: public_hop */
    counter += 6;
}

/* For a program that must know that its thread has left Python. */
_Atomic int spinners;

void spin_in_c(void)
{
    spinners++;
    for (;;)
        counter++;
}

void spin_in_vdso(void)
{
    for (struct timespec now;; counter++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

static void *sleeping_c_thread(void *unused)
{
    while (!unused)
        pause();
    return unused;
}

static void *spinning_c_thread(void *unused)
{
    while (!unused)
        counter++;
    return unused;
}

void start_c_thread(int spins)
{
    pthread_t thread;
    pthread_create(&thread, NULL, spins ? spinning_c_thread : sleeping_c_thread, NULL);
}

static callback in_handler;

static void signal_handler(int number)
{
    in_handler();
    counter += (unsigned long)number;
}

void hop_through_signal(callback next)
{
    in_handler = next;
    signal(SIGUSR1, signal_handler);
    raise(SIGUSR1);
    counter++;
}

/* No unwind table covers this, and it spoils the frame pointer. */
__asm__(".text\n"
        ".globl hop_without_tables\n"
        ".type hop_without_tables, @function\n"
        "hop_without_tables:\n"
#ifdef __aarch64__
        "    stp x29, x30, [sp, -16]!\n"
        "    mov x29, 1\n"
        "    blr x0\n"
        "    ldp x29, x30, [sp], 16\n"
#else
        "    push %rbp\n"
        "    mov $1, %ebp\n"
        "    call *%rdi\n"
        "    pop %rbp\n"
#endif
        "    ret\n"
        ".size hop_without_tables, . - hop_without_tables\n");
