/*
 * Tests on a child of memspy whether a breakpoint really signals a process of a given user. User
 * namespaces and security modules can drop that signal with no error. access.c calls it, for doctor
 * and --memory.
 */
#pragma once

#include <sys/types.h>

#include "memspy/base/error.h"

int ms_breakpoint_trial(uid_t uid, struct ms_error *err);
