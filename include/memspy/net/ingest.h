/*
 * Sends a profile to Pyroscope's ingest API with libcurl, for --push. cli/ checks the options,
 * daemon/uploads.c opens the client, and pusher.c makes the requests.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "memspy/base/buffer.h"
#include "memspy/base/error.h"

#define MS_LABELS_MAX 24
#define MS_AUTH_VARIABLE "MEMSPY_PUSH_AUTH"

/* Every string except @url may be NULL. */
struct ms_ingest_options {
    const char *url;
    const char *service;
    const char *tenant;
    const char *auth_file;
    const char *ca_file;
    const char *labels[MS_LABELS_MAX]; /* NAME=VALUE */
    size_t label_count;
};

/* Fails with MS_ERR_USAGE for options that Pyroscope would refuse. Does not need libcurl. */
int ms_ingest_check(const struct ms_ingest_options *options, struct ms_error *err);
/*
 * Returns @text made valid as a service name: shortened, with _ for each character that is not
 * allowed. The caller frees it.
 */
char *ms_service_name_from(const char *text);

struct ms_ingest;

/*
 * Loads libcurl and creates a client, without connecting. @options must have a service. The
 * credential and CA files are read again for each request.
 */
int ms_ingest_open(const struct ms_ingest_options *options, struct ms_ingest **ret,
                   struct ms_error *err);
void ms_ingest_close(struct ms_ingest *ingest);
/* Whether a credential would cross a network in the clear. */
bool ms_ingest_exposes_secret(const struct ms_ingest *ingest);

struct ms_upload {
    uint64_t from; /* the start and end of the profile, in nanoseconds since 1970 */
    uint64_t until;
    struct ms_bytes pprof;
};

struct ms_ingest_outcome {
    enum {
        MS_INGEST_TAKEN,
        MS_INGEST_LATER, /* the same request may yet succeed */
        MS_INGEST_REFUSED,
    } kind;
    uint64_t retry_after; /* the server's Retry-After in nanoseconds, or 0 */
    struct ms_error problem;
};

/*
 * Sends @upload in one request. Gives up at the time *@deadline, which another thread may bring
 * forward meanwhile.
 */
struct ms_ingest_outcome ms_ingest_send(struct ms_ingest *ingest, struct ms_upload upload,
                                        const _Atomic uint64_t *deadline);
