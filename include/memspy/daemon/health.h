/* Reports how a daemon is doing, for `memspy status` and for Prometheus. */
#pragma once

#include "memspy/daemon/state.h"

/* The caller frees these: JSON for `memspy status`, and Prometheus's text. */
char *ms_daemon_status(const struct ms_daemon *daemon);
char *ms_daemon_metrics(const struct ms_daemon *daemon);
