/* Which of glibc's primitives a futex is part of. */
#pragma once

#include "memspy/target/call.h"

/* The id, in its own namespace, of the thread that holds the mutex; 0 if it is no mutex. */
pid_t ms_mutex_owner(struct ms_reader *reader, struct ms_futex_wait wait);
