/*
 * Starts threads that leave signal handling to the main thread, for the samplers, the watchdog and
 * the pusher.
 */
#pragma once

#include <pthread.h>

/* Like pthread_create, but the new thread blocks every signal except SIGSEGV and SIGBUS. */
int ms_thread_start(pthread_t *thread, void *(*run)(void *), void *context);
