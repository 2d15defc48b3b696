/* Reports how a daemon is doing, for `memspy status` and for Prometheus. */
#pragma once

#include "memspy/daemon/state.h"

/* The status is JSON, and the metrics are in Prometheus's text format. The caller frees both. */
char *ms_daemon_status(const struct ms_daemon *daemon);
char *ms_daemon_metrics(const struct ms_daemon *daemon);
