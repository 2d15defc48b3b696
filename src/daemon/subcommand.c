#include "memspy/daemon/subcommand.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/file.h"
#include "memspy/base/text.h"
#include "memspy/base/thread.h"
#include "memspy/base/vec.h"

#define MESSAGES_SIZE_MAX 4096

static void spawn(struct ms_subcommand *command)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, command->output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, command->errors, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    /* This path still leads to the same program after an upgrade has replaced the file. */
    if (posix_spawn(&command->pid, "/proc/self/exe", &files, &attributes, command->arguments,
                    environ))
        command->pid = 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        continue;
}

static void *start_commands(void *context)
{
    struct ms_subcommand *command = context;
    for (await(&command->asked); command->arguments; await(&command->asked)) {
        spawn(command);
        sem_post(&command->answered);
    }
    return NULL;
}

int ms_subcommand_open(struct ms_subcommand *command, struct ms_error *err)
{
    *command = (struct ms_subcommand){.output = -1, .errors = -1};
    sem_init(&command->asked, 0, 0);
    sem_init(&command->answered, 0, 0);
    int failure = ms_thread_start(&command->starter, start_commands, command);
    command->has_starter = !failure;
    return failure ? ms_fail(err, MS_ERR_SYSTEM, "cannot start a thread: %s", strerror(failure))
                   : 0;
}

void ms_subcommand_close(struct ms_subcommand *command)
{
    if (!command->has_starter)
        return;
    ms_subcommand_kill(command);
    while (command->pid && waitpid(command->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    command->arguments = NULL;
    sem_post(&command->asked);
    pthread_join(command->starter, NULL);
    ms_close_at(&command->output);
    ms_close_at(&command->errors);
}

bool ms_subcommand_start(struct ms_subcommand *command, const char *const *arguments,
                         uint64_t patience)
{
    MS_VEC(const char *) words = {0};
    ms_close_at(&command->output);
    ms_close_at(&command->errors);
    command->output = memfd_create("output", MFD_CLOEXEC);
    command->errors = memfd_create("errors", MFD_CLOEXEC);
    if (command->output < 0 || command->errors < 0)
        return false;
    ms_vec_push(&words, "memspy");
    do
        ms_vec_push(&words, *arguments);
    while (*arguments++);
    command->arguments = (char *const *)words.items;
    command->deadline = ms_now() + patience;
    sem_post(&command->asked);
    await(&command->answered);
    ms_vec_free(&words);
    return command->pid;
}

void ms_subcommand_kill(struct ms_subcommand *command)
{
    if (command->pid)
        kill(command->pid, SIGKILL);
}

bool ms_subcommand_poll(struct ms_subcommand *command)
{
    if (!command->pid)
        return false;
    if (waitpid(command->pid, NULL, WNOHANG) != 0) {
        command->pid = 0;
        return true;
    }
    if (ms_now() >= command->deadline)
        ms_subcommand_kill(command);
    return false;
}

static char *read_from_start(int fd, size_t limit, size_t *size)
{
    return lseek(fd, 0, SEEK_SET) == 0 ? ms_read_all(fd, limit, size) : NULL;
}

char *ms_subcommand_output(const struct ms_subcommand *command, size_t limit, size_t *size)
{
    return read_from_start(command->output, limit, size);
}

char *ms_subcommand_complaint(const struct ms_subcommand *command)
{
    static const char prefix[] = "memspy: ";
    ms_autofree char *text = read_from_start(command->errors, MESSAGES_SIZE_MAX, NULL);
    const char *start = text ? strstr(text, prefix) : NULL;
    return start ? ms_strndup(start + strlen(prefix), strcspn(start + strlen(prefix), "\n"))
                 : ms_strdup("it did not finish");
}
