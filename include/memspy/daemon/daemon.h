/*
 * Runs `attach --daemon` for cli/attach.c: a session that records into a ring of captures, and
 * steps aside when another memspy asks.
 */
#pragma once

#include "memspy/daemon/settings.h"

/* Returns when the daemon ends. @starter is from ms_detach, or -1 in the foreground. */
int ms_daemon_run(const struct ms_daemon_settings *settings, int starter, struct ms_error *err);
