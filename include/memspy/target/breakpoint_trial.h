/*
 * Tries whether a breakpoint really signals a process of some user, on a child of memspy's. User
 * namespaces and security modules can drop that signal with no error. For doctor and --memory.
 */
#pragma once

#include <sys/types.h>

#include "memspy/base/error.h"

int ms_breakpoint_trial(uid_t uid, struct ms_error *err);
