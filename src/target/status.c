#include "memspy/target/status.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/file.h"

/* In bytes. It is large because the Groups line can list 65,536 ids. */
#define STATUS_SIZE_MAX (1 << 20)

/* Parses up to @limit decimal numbers from one line, and returns how many. */
static size_t parse_numbers(const char *text, uint64_t *ret, size_t limit)
{
    size_t count = 0;
    for (char *end; count < limit; text = end) {
        uint64_t value = strtoull(text, &end, 10);
        if (end == text)
            break;
        ret[count++] = value;
    }
    return count;
}

static void parse_field(struct ms_status *status, const char *key, const char *value)
{
    uint64_t numbers[MS_GROUPS_MAX];
    size_t count = parse_numbers(value, numbers, MS_GROUPS_MAX);
    uint64_t last = count ? numbers[count - 1] : 0;

    if (strcmp(key, "Name") == 0) {
        snprintf(status->name, sizeof(status->name), "%s", value);
    } else if (strcmp(key, "State") == 0) {
        status->state = value[0];
    } else if (strcmp(key, "Tgid") == 0) {
        status->process = (pid_t)last;
    } else if (strcmp(key, "PPid") == 0) {
        status->parent = (pid_t)last;
    } else if (strcmp(key, "TracerPid") == 0) {
        status->tracer = (pid_t)last;
    } else if (strcmp(key, "Pid") == 0 || strcmp(key, "NSpid") == 0) {
        status->inner_id = (pid_t)last;
    } else if (strcmp(key, "Uid") == 0 && count) {
        status->real_uid = (uid_t)numbers[0];
        status->identity.uid = (uid_t)last;
    } else if (strcmp(key, "Gid") == 0) {
        status->identity.gid = (gid_t)last;
    } else if (strcmp(key, "Groups") == 0) {
        for (size_t i = 0; i < count; i++)
            status->identity.groups[i] = (gid_t)numbers[i];
        status->identity.group_count = count;
    } else if (strcmp(key, "CapEff") == 0) {
        status->capabilities = strtoull(value, NULL, 16);
    } else if (strcmp(key, "SigCgt") == 0) {
        status->caught_signals = strtoull(value, NULL, 16);
    } else if (strcmp(key, "SigIgn") == 0) {
        status->ignored_signals = strtoull(value, NULL, 16);
    } else if (strcmp(key, "SigBlk") == 0) {
        status->blocked_signals = strtoull(value, NULL, 16);
    } else if (strcmp(key, "ShdPnd") == 0) {
        status->pending_signals = strtoull(value, NULL, 16);
    } else if (strcmp(key, "Seccomp") == 0) {
        status->seccomp = last != 0;
    } else if (strstr(key, "voluntary_ctxt_switches")) {
        status->switches += last;
        status->preemptions = key[0] == 'n' ? last : status->preemptions;
    }
}

int ms_status_read_at(int dir, const char *path, struct ms_status *ret)
{
    ms_autofree char *text = ms_read_file(dir, path, STATUS_SIZE_MAX, NULL);
    if (!text)
        return -1;

    *ret = (struct ms_status){0};
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *key = strsep(&line, ":");
        if (line)
            parse_field(ret, key, line + (*line == '\t'));
    }
    if (!ret->process) {
        errno = ESRCH;
        return -1;
    }
    return 0;
}

int ms_status_read(pid_t id, struct ms_status *ret)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/status", id);
    return ms_status_read_at(AT_FDCWD, path, ret);
}

uint64_t ms_status_discarded_signals(const struct ms_status *status)
{
    const uint64_t by_default =
        1U << (SIGCHLD - 1) | 1U << (SIGCONT - 1) | 1U << (SIGURG - 1) | 1U << (SIGWINCH - 1);
    return status->ignored_signals | (by_default & ~status->caught_signals);
}

bool ms_status_has_ended(const struct ms_status *status)
{
    return status->state == 'Z' || status->state == 'X';
}

pid_t ms_process_of_thread(pid_t id)
{
    struct ms_status status;
    return ms_status_read(id, &status) == 0 ? status.process : id;
}
