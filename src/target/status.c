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

static uint64_t last_number(const char *text)
{
    const char *tab = strrchr(text, '\t');
    return strtoull(tab ?: text, NULL, 10);
}

static void parse_groups(struct ms_status *status, const char *value)
{
    uint64_t numbers[MS_GROUPS_MAX];
    status->identity.group_count = parse_numbers(value, numbers, MS_GROUPS_MAX);
    for (size_t i = 0; i < status->identity.group_count; i++)
        status->identity.groups[i] = (gid_t)numbers[i];
}

/* The compiler inlines this comparison, which matters since each sample reads some 60 lines. */
#define IS_KEY(name) (length == sizeof(name) - 1 && memcmp(key, name, sizeof(name) - 1) == 0)

static void parse_field(struct ms_status *status, const char *key, size_t length, const char *value)
{
    if (IS_KEY("Name")) {
        snprintf(status->name, sizeof(status->name), "%s", value);
    } else if (IS_KEY("State")) {
        status->state = value[0];
    } else if (IS_KEY("Tgid")) {
        status->process = (pid_t)last_number(value);
    } else if (IS_KEY("PPid")) {
        status->parent = (pid_t)last_number(value);
    } else if (IS_KEY("TracerPid")) {
        status->tracer = (pid_t)last_number(value);
    } else if (IS_KEY("Pid") || IS_KEY("NSpid")) {
        status->inner_id = (pid_t)last_number(value);
    } else if (IS_KEY("Uid")) {
        status->real_uid = (uid_t)strtoull(value, NULL, 10);
        status->identity.uid = (uid_t)last_number(value);
    } else if (IS_KEY("Gid")) {
        status->identity.gid = (gid_t)last_number(value);
    } else if (IS_KEY("Groups")) {
        parse_groups(status, value);
    } else if (IS_KEY("CapEff")) {
        status->capabilities = strtoull(value, NULL, 16);
    } else if (IS_KEY("SigCgt")) {
        status->caught_signals = strtoull(value, NULL, 16);
    } else if (IS_KEY("SigIgn")) {
        status->ignored_signals = strtoull(value, NULL, 16);
    } else if (IS_KEY("SigBlk")) {
        status->blocked_signals = strtoull(value, NULL, 16);
    } else if (IS_KEY("SigPnd")) {
        status->own_pending_signals = strtoull(value, NULL, 16);
    } else if (IS_KEY("ShdPnd")) {
        status->pending_signals = strtoull(value, NULL, 16);
    } else if (IS_KEY("Seccomp")) {
        status->seccomp = last_number(value) != 0;
    } else if (IS_KEY("voluntary_ctxt_switches")) {
        status->switches += last_number(value);
    } else if (IS_KEY("nonvoluntary_ctxt_switches")) {
        status->preemptions = last_number(value);
        status->switches += status->preemptions;
    }
}

int ms_status_parse(char *text, struct ms_status *ret)
{
    *ret = (struct ms_status){0};
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *colon = strchr(line, ':');
        if (colon)
            parse_field(ret, line, (size_t)(colon - line), colon + 1 + (colon[1] == '\t'));
    }
    if (!ret->process) {
        errno = ESRCH;
        return -1;
    }
    return 0;
}

int ms_status_read_at(int dir, const char *path, struct ms_status *ret)
{
    ms_autofree char *text = ms_read_file(dir, path, STATUS_SIZE_MAX, NULL);
    return text ? ms_status_parse(text, ret) : -1;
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
