/* Threads that leave signals to the main one. */
#pragma once

#include <pthread.h>

/* As pthread_create. The thread takes no signal but its own faults. */
int ms_thread_start(pthread_t *thread, void *(*run)(void *), void *context);
