/*
 * Tells which processes may have Python in them, without reading their memory. cli/survey.c then
 * reads only those, and leaves every other process on the machine alone.
 */
#pragma once

#include <sys/types.h>

#include "memspy/base/map.h"

enum ms_python_hint {
    MS_HINT_NONE,
    MS_HINT_EMBEDDED, /* another program has an interpreter, which it may never start */
    MS_HINT_PROGRAM,
    MS_HINT_DENIED, /* memspy may not see the process's files */
};

/* Looks at what the thread @id has mapped. @programs caches what each program file exports. */
enum ms_python_hint ms_python_hint_of(pid_t id, struct ms_map *programs);
/* Whether @command, a command line or a process's name, starts with a well-known Python program. */
bool ms_is_named_like_python(const char *command);
