/* Names the container that a process is in, for cli/survey.c. No container runtime is asked. */
#pragma once

#include <sys/types.h>

struct ms_container_name {
    char text[64]; /* empty for none */
};

/*
 * Returns the container that the text of a /proc/PID/cgroup names: the short id of Docker, Podman,
 * containerd or CRI-O, or the name that LXC or systemd-nspawn gave it.
 */
struct ms_container_name ms_container_in_cgroups(const char *text);
/*
 * Returns none for memspy's own container. Where the cgroups name none, a PID or network namespace
 * that is not memspy's stands for one, as "pid:4026532201".
 */
struct ms_container_name ms_container_of(pid_t id);
