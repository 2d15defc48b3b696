#include "memspy/cli/target.h"

#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/messages.h"
#include "memspy/base/text.h"
#include "memspy/cli/exit_status.h"
#include "memspy/cli/process_list.h"
#include "memspy/target/listeners.h"
#include "memspy/target/process_tree.h"

/* The most bytes of a command line that a message quotes. */
#define QUOTE_MAX 100

/* Whatever started memspy may well have the word among its own arguments, as sudo does. */
static bool started_memspy(const struct ms_surveyed *process)
{
    return ms_descends_from(getpid(), process->pid);
}

static bool has_word(const struct ms_survey *survey, const struct ms_surveyed *process)
{
    (void)survey;
    return process->match == MS_WORD_WHOLE && process->kind == MS_SURVEYED_PYTHON &&
           !started_memspy(process);
}

/* Whether @process is worth showing to a user whose word has matched nothing. */
static bool nearly_has_word(const struct ms_survey *survey, const struct ms_surveyed *process)
{
    (void)survey;
    return process->match && (process->kind == MS_SURVEYED_PYTHON ||
                              (process->kind == MS_SURVEYED_UNKNOWN &&
                               process->match == MS_WORD_WHOLE && !started_memspy(process)));
}

static bool has_socket(const struct ms_surveyed *process, uint64_t inode)
{
    for (size_t i = 0; i < MS_SOCKETS_MAX && process->sockets[i]; i++) {
        if (process->sockets[i] == inode)
            return true;
    }
    return false;
}

/* Whether @other only passes on to @python what arrives at their port. */
static bool passes_on(const struct ms_surveyed *other, const struct ms_surveyed *python)
{
    for (size_t i = 0; i < MS_SOCKETS_MAX && other->sockets[i]; i++) {
        if (has_socket(python, other->sockets[i]))
            return true;
    }
    ms_autofree char *words = ms_format("%s ", other->command);
    ms_autofree char *same_port = ms_format(" -container-port %u ", other->ports[0]);
    return *python->container.text && strstr(words, "docker-proxy ") && strstr(words, same_port);
}

/*
 * Another program counts too, since the user may mean its port and not a container's. It does not
 * if it shares Python's socket, as systemd and uwsgi's router do, or is Docker's proxy for that
 * port.
 */
static bool has_port(const struct ms_survey *survey, const struct ms_surveyed *process)
{
    if (!process->match || process->kind == MS_SURVEYED_PYTHON)
        return process->match;
    ms_vec_each(python, &survey->processes) {
        if (python->match && python->kind == MS_SURVEYED_PYTHON && passes_on(process, python))
            return false;
    }
    return true;
}

/* Whether something listens on @port in memspy's own namespace that the survey did not find. */
static bool has_unseen_listener(const struct ms_survey *survey, uint16_t port)
{
    ms_listeners listeners = {0};
    bool exists = false;
    bool is_seen = false;
    ms_listeners_of_namespace(getpid(), &listeners);
    ms_vec_each(listener, &listeners) {
        exists |= listener->port == port;
        for (size_t i = 0; listener->port == port && i < survey->processes.count; i++)
            is_seen |= has_socket(&survey->processes.items[i], listener->inode);
    }
    ms_vec_free(&listeners);
    return exists && !is_seen;
}

static void show(ms_process_list *list)
{
    ms_process_list_measure(list);
    ms_process_list_print(stderr, list);
}

static size_t count_trees(const ms_process_list *list)
{
    size_t count = 0;
    ms_vec_each(row, list)
        count += !row->parent;
    return count;
}

static void explain_ambiguity(const struct ms_survey *survey, ms_process_list *list,
                              const char *target)
{
    ms_say("memspy: %s matches %zu processes that are not one tree; give the id of one", target,
           list->count);
    show(list);
    const struct ms_surveyed *parent = ms_survey_parent(survey, list->items->process);
    bool are_siblings = parent && parent->pid != 1 && !started_memspy(parent);
    ms_vec_each(row, list)
        are_siblings &= row->parent || row->process->parent == list->items->process->parent;
    if (parent && are_siblings)
        ms_say("All are under process %d: that id with --subprocesses takes them together.",
               parent->pid);
}

static bool lacks_permission(const struct ms_survey *survey)
{
    ms_vec_each(process, &survey->processes) {
        if (process->is_denied)
            return true;
    }
    return survey->is_hidden;
}

static void explain_no_word(const struct ms_survey *survey, const struct ms_options *options)
{
    const char *word = options->target;
    const char *colon = strrchr(word, ':');
    struct stat info;
    bool is_file = stat(word, &info) == 0 && S_ISREG(info.st_mode);
    ms_autofree char *advice =
        colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")]
            ? ms_format("a port is given as %s", colon)
        : is_file && ms_ends_with(word, ".py") ? ms_format("`memspy run %s` starts it", word)
        : is_file && options->command == MS_FOR_HEAP
            ? ms_format("the file %s is not a heap snapshot, and a core needs --core", word)
        : is_file && options->command == MS_FOR_DUMP ? ms_strdup("a core file needs --core")
        : options->command == MS_FOR_HEAP && !is_file
            ? ms_strdup("no snapshot has that name either")
            : ms_strdup("`memspy ps` lists them");
    ms_say("memspy: no Python process has the word '%s' in its command line; %s%s", word, advice,
           survey->is_hidden ? "; /proc hides other users' processes, so try sudo" : "");

    ms_process_list near = ms_process_list_make(survey, nearly_has_word);
    if (near.count) {
        ms_say("These have it within another word, started this memspy, or may not be read (?). "
               "To take one, give its id:");
        show(&near);
    }
    ms_vec_free(&near);
}

/* Returns whether @list is one tree of Python, and says why if it is not. */
static bool check_matches(const struct ms_survey *survey, ms_process_list *list,
                          const struct ms_options *options, const char *target)
{
    uint16_t port = options->port;
    if (port && has_unseen_listener(survey, port)) {
        ms_say("memspy: something listens on port %u, but %s", port,
               lacks_permission(survey)
                   ? "memspy has no permission to see which process; run it with sudo"
                   : "no process that memspy can see, so it may be in another PID namespace");
    } else if (!list->count && port) {
        ms_say("memspy: nothing listens on TCP port %u; `memspy ps` lists Python's ports%s", port,
               lacks_permission(survey) ? "; seeing into other users' containers takes sudo" : "");
    } else if (!list->count) {
        explain_no_word(survey, options);
    } else if (count_trees(list) > 1) {
        explain_ambiguity(survey, list, target);
    } else {
        ms_vec_each(row, list) {
            if (row->process->kind == MS_SURVEYED_PYTHON)
                return true;
        }
        ms_autofree char *command = ms_shorten(list->items->process->command, QUOTE_MAX);
        ms_say("memspy: port %u belongs to process %d (%s), which is not Python; `memspy ps` "
               "lists Python's ports",
               port, list->items->process->pid, command);
    }
    return false;
}

void ms_target_set(struct ms_options *options, pid_t pid, bool is_tree)
{
    options->pid = pid;
    options->sampling.subprocesses |= is_tree;
    options->by_process |= is_tree;
}

/* A forked worker is the same program, even if it has changed its title or closed the socket. */
static bool has_forks(const struct ms_survey *survey, pid_t pid)
{
    ms_vec_each(process, &survey->processes) {
        if (process->parent == pid && process->is_fork)
            return true;
    }
    return false;
}

static int choose(const struct ms_survey *survey, struct ms_options *options)
{
    ms_process_list list = ms_process_list_make(survey, options->port ? has_port : has_word);
    ms_autofree char *target =
        options->port ? ms_format(":%u", options->port) : ms_format("'%s'", options->target);
    bool is_found = check_matches(survey, &list, options, target);
    if (is_found) {
        const struct ms_surveyed *root = list.items->process;
        bool is_tree = list.count > 1 || has_forks(survey, root->pid);
        ms_target_set(options, root->pid, is_tree);
        ms_autofree char *command = ms_shorten(root->command, QUOTE_MAX);
        ms_say("%s is process %d (%s)%s.", target, root->pid, command,
               is_tree && options->command != MS_FOR_DOCTOR ? " and its descendants" : "");
    }
    ms_vec_each(process, &survey->processes) {
        if (process->has_answered || process->match)
            continue;
        ms_autofree char *command = ms_shorten(process->command, QUOTE_MAX);
        ms_say("Process %d (%s) gave no answer within a second, and may match too.", process->pid,
               command);
    }
    ms_vec_free(&list);
    return is_found ? MS_EXIT_DONE : MS_EXIT_FAILED;
}

/*
 * A sidecar may start before its application. If it failed, its whole pod would not be ready until
 * the next restart, which can be minutes away.
 */
static bool must_wait(const struct ms_survey *survey, const struct ms_options *options)
{
    if (!options->daemon || !options->foreground || lacks_permission(survey))
        return false;
    ms_vec_each(process, &survey->processes) {
        if ((options->port ? has_port : has_word)(survey, process))
            return false;
    }
    return true;
}

int ms_target_find(struct ms_options *options)
{
    struct ms_query query = {.word = options->port ? NULL : options->target, .port = options->port};
    struct ms_survey survey;
    struct ms_error err;
    int result = ms_survey_take(query, &survey, &err);
    for (bool has_said = false; result == 0 && must_wait(&survey, options); has_said = true) {
        if (!has_said)
            ms_say("No Python process matches '%s' yet; waiting for one.", options->target);
        ms_survey_free(&survey);
        ms_sleep(MS_SECOND);
        result = ms_survey_take(query, &survey, &err);
    }
    int status = result < 0 ? ms_print_error(&err) : choose(&survey, options);
    ms_survey_free(&survey);
    return status;
}
