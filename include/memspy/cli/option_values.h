/* What options and operands mean. These functions fail with MS_ERR_USAGE. */
#pragma once

#include <limits.h>

#include "memspy/cli/options.h"

/* An option that has a short form goes by that letter. */
enum {
    MS_OPTION_MODE = UCHAR_MAX + 1,
    MS_OPTION_NATIVE_ALL,
    MS_OPTION_NONBLOCKING,
    MS_OPTION_DEBUGINFOD,
    MS_OPTION_DEBUGINFOD_TIMEOUT,
    MS_OPTION_JSON,
    MS_OPTION_BATCH,
    MS_OPTION_NO_SOURCE,
    MS_OPTION_NO_NATIVE,
    MS_OPTION_FROM,
    MS_OPTION_TO,
    MS_OPTION_THREAD,
    MS_OPTION_PROCESS,
    MS_OPTION_DIFF,
    MS_OPTION_BASE_FROM,
    MS_OPTION_BASE_TO,
    MS_OPTION_MAX_OVERHEAD,
    MS_OPTION_DAEMON,
    MS_OPTION_FOREGROUND,
    MS_OPTION_FOLDER,
    MS_OPTION_MAX_AGE,
    MS_OPTION_MAX_SIZE,
    MS_OPTION_MEMORY,
    MS_OPTION_VIEW,
    MS_OPTION_WHY,
    MS_OPTION_WATCH,
    MS_OPTION_STRINGS,
    MS_OPTION_ROWS,
    MS_OPTION_MAX_MEMORY,
    MS_OPTION_LOCALS,
    MS_OPTION_TASKS,
    MS_OPTION_CORE,
    MS_OPTION_EXECUTABLE,
    MS_OPTION_ROOT,
    MS_OPTION_LISTEN,
    MS_OPTION_TOKEN_FILE,
    MS_OPTION_PUSH,
    MS_OPTION_PUSH_INTERVAL,
    MS_OPTION_SERVICE,
    MS_OPTION_LABEL,
    MS_OPTION_TENANT,
    MS_OPTION_AUTH_FILE,
    MS_OPTION_CA_FILE,
};

int ms_option_apply(struct ms_options *options, int key, const char *value, struct ms_error *err);
int ms_option_set_operand(enum ms_command_bit command, struct ms_options *options, const char *text,
                          struct ms_error *err);
/* Once all have been applied. @name is the command's. */
int ms_options_settle(struct ms_options *options, const char *name, struct ms_error *err);
