/* One request to Pyroscope's ingest API, with libcurl. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "memspy/base/buffer.h"
#include "memspy/base/error.h"

#define MS_LABELS_MAX 24
#define MS_AUTH_VARIABLE "MEMSPY_PUSH_AUTH"

/* All but the first may be NULL. */
struct ms_ingest_options {
    const char *url;
    const char *service;
    const char *tenant;
    const char *auth_file;
    const char *ca_file;
    const char *labels[MS_LABELS_MAX]; /* NAME=VALUE */
    size_t label_count;
};

/* Fails with MS_ERR_USAGE for what Pyroscope would refuse. Needs no library. */
int ms_ingest_check(const struct ms_ingest_options *options, struct ms_error *err);
/* @text with only the characters that a service's name may have. The caller frees it. */
char *ms_service_name_from(const char *text);

struct ms_ingest;

/* The options must have a service. It reads its files again for each request. */
int ms_ingest_open(const struct ms_ingest_options *options, struct ms_ingest **ret,
                   struct ms_error *err);
void ms_ingest_close(struct ms_ingest *ingest);
/* Whether a credential would cross a network in the clear. */
bool ms_ingest_exposes_secret(const struct ms_ingest *ingest);

struct ms_upload {
    uint64_t from; /* dates */
    uint64_t until;
    struct ms_bytes pprof;
};

struct ms_ingest_outcome {
    enum {
        MS_INGEST_TAKEN,
        MS_INGEST_LATER, /* the same request may yet succeed */
        MS_INGEST_REFUSED,
    } kind;
    uint64_t retry_after; /* as the server asks, or 0 */
    struct ms_error problem;
};

/* It gives up once the time *@deadline has passed, which may be brought forward meanwhile. */
struct ms_ingest_outcome ms_ingest_send(struct ms_ingest *ingest, struct ms_upload upload,
                                        const _Atomic uint64_t *deadline);
