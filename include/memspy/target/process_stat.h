/*
 * Parses /proc/PID/stat, for a process or for one of its threads. process.c, task.c, exit_status.c
 * and sample/ read it.
 */
#pragma once

#include <stdint.h>

/* Numbered from 1, as in proc(5). */
enum ms_stat_field {
    MS_STAT_FLAGS = 9,
    MS_STAT_MINOR_FAULTS = 10,
    MS_STAT_MAJOR_FAULTS = 12,
    MS_STAT_KERNEL_TICKS = 15,
    MS_STAT_START_TIME = 22,
    MS_STAT_STACK = 28,
    MS_STAT_EXIT_CODE = 52,
};

/* The kernel's flags for a task. */
#define MS_TASK_IS_EXITING 0x4
#define MS_TASK_FORKED_WITHOUT_EXEC 0x40

struct ms_stat {
    uint64_t field[MS_STAT_EXIT_CODE + 1];
};

/* Reads the file at @path under @dir. All fields are 0 if that fails. */
struct ms_stat ms_stat_read(int dir, const char *path);

static inline uint64_t ms_stat_faults(const struct ms_stat *stat)
{
    return stat->field[MS_STAT_MINOR_FAULTS] + stat->field[MS_STAT_MAJOR_FAULTS];
}
