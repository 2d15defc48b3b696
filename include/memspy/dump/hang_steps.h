/* Copies what a verdict says of one thread, for cross_process.c. */
#pragma once

#include "memspy/dump/waiters.h"

struct ms_hang_step ms_hang_step_of(const struct ms_waiter *waiter);
