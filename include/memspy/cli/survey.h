/*
 * Looks through the machine's processes for those that run Python, for `ps`, for top's list and for
 * target.c. It stops none of them, and gives up on one that does not answer.
 */
#pragma once

#include "memspy/base/error.h"
#include "memspy/base/vec.h"
#include "memspy/cli/command_words.h"
#include "memspy/python/layout.h"
#include "memspy/target/container.h"

/* The most ports, and sockets on the wanted port, that are kept of one process. */
#define MS_PORTS_MAX 256
#define MS_SOCKETS_MAX 16

enum ms_surveyed_kind {
    MS_SURVEYED_UNKNOWN, /* it could not be read, and its name says nothing */
    MS_SURVEYED_OTHER,
    MS_SURVEYED_PYTHON, /* also one that could not be read, if it is named like Python */
};

/* It has no pointers, since another process fills it in. */
struct ms_surveyed {
    pid_t pid;
    pid_t inner_id; /* in its own PID namespace */
    pid_t parent;
    uid_t uid;
    enum ms_surveyed_kind kind;
    enum ms_word_match match; /* MS_WORD_WHOLE too if it has the port, or nothing was asked */
    bool is_fork;             /* of its parent, with no exec since */
    bool has_answered;
    bool is_denied;
    bool has_ports;
    uint64_t start_time;
    uint64_t resident;
    struct ms_version version; /* with empty text if unknown */
    struct ms_container_name container;
    size_t port_count;
    uint16_t ports[MS_PORTS_MAX];     /* lowest first */
    uint64_t sockets[MS_SOCKETS_MAX]; /* inodes, and then zeros */
    char command[4096];
    char problem[256]; /* why the version is unknown, though the process could be read */
};

/* What to look for. With neither, every Python process matches. */
struct ms_query {
    const char *word;
    uint16_t port;
};

struct ms_survey {
    MS_VEC(struct ms_surveyed) processes; /* all but memspy and the kernel's threads, by id */
    bool is_hidden;                       /* /proc leaves out other users' processes */
};

/* Call it before there are threads. Free @ret even on failure. */
int ms_survey_take(struct ms_query query, struct ms_survey *ret, struct ms_error *err);
void ms_survey_free(struct ms_survey *survey);
/* Returns the parent of @process, or NULL. */
const struct ms_surveyed *ms_survey_parent(const struct ms_survey *survey,
                                           const struct ms_surveyed *process);
/* Whether the id of @process still belongs to it. */
bool ms_surveyed_still_runs(const struct ms_surveyed *process);
