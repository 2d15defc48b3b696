/* Runs attach --daemon: a session that records into a ring, and steps aside when it is asked. */
#pragma once

#include "memspy/daemon/settings.h"

/* Returns when the daemon ends. @starter is from ms_detach, or -1 in the foreground. */
int ms_daemon_run(const struct ms_daemon_settings *settings, int starter, struct ms_error *err);
