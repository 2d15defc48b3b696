/* floor PID HZ SECONDS OUTPUT: the least that a stopping profiler can do. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
    long rate = strtol(argv[2], NULL, 10);
    long stops = (long)((double)rate * strtod(argv[3], NULL));
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    if (ptrace(PTRACE_SEIZE, pid, NULL, NULL) < 0)
        return 1;
    for (long i = 0; i < stops; i++) {
        due.tv_nsec += 1000000000 / rate;
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        ptrace(PTRACE_INTERRUPT, pid, NULL, NULL);
        waitpid(pid, NULL, __WALL);
        ptrace(PTRACE_CONT, pid, NULL, NULL);
    }
    FILE *output = fopen(argv[4], "w");
    return !output || fprintf(output, "stop %ld\n", stops) < 0 || fclose(output);
}
