/* The entry point: finds the command, parses its options, and prints help or runs it. */
#include <ctype.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/fd_limit.h"
#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/base/shortage.h"
#include "memspy/base/signals.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/option_table.h"
#include "memspy/cli/target.h"
#include "memspy/native/debuginfod.h"
#include "memspy/target/tracer.h"

#define LATE_CALL_POLL (10 * MS_MILLISECOND)

static const struct command {
    const char *name;
    enum ms_command_bit bit;
    int (*run)(const struct ms_options *options);
    const char *operands;
    const char *purpose;
    const char *examples;
} commands[] = {
    {"ps", MS_FOR_PS, ms_command_ps, "[--json]", "list the Python processes",
     "  memspy ps                       what is running?\n"},
    {"top", MS_FOR_TOP, ms_command_top, "[TARGET] [OPTIONS]", "watch the hottest functions, live",
     "  memspy top gunicorn             why is it slow?\n"
     "  memspy top :8000 --mode wall    where does it wait?\n"
     "  memspy top                      choose from a list\n"},
    {"dump", MS_FOR_DUMP, ms_command_dump, "TARGET|--core FILE [OPTIONS]",
     "print what every thread is doing or waiting for",
     "  memspy dump :8000               why is it stuck?\n"
     "  memspy dump app.py --native     with the C frames under the Python ones\n"
     "  memspy dump 4242 --tasks --locals\n"
     "  memspy dump --core core.4242 --native\n"},
    {"leak", MS_FOR_LEAK, ms_command_leak, "TARGET [OPTIONS]",
     "say whether a process leaks, what grows, and which line adds to it",
     "  memspy leak app.py              why does it grow?\n"
     "  memspy leak celery -d 5m -o leak.html\n"},
    {"heap", MS_FOR_HEAP, ms_command_heap, "TARGET|SNAPSHOT|--core FILE [OPTIONS]",
     "say what fills a process's memory, and who holds it",
     "  memspy heap 4242                why is it so large?\n"
     "  memspy heap 4242 --watch 1m     what is growing?\n"
     "  memspy heap 4242 -s             which worker, and what in all?\n"
     "  memspy heap 4242 -o app.mheap\n"
     "  memspy heap app.mheap --why Order\n"},
    {"attach", MS_FOR_ATTACH, ms_command_attach, "TARGET [OPTIONS]",
     "record a profile of a running process",
     "  memspy attach 4242 -d 30s       a flame graph of the next 30 seconds\n"
     "  memspy attach app.py --native -o app.mspy\n"
     "  memspy attach gunicorn --daemon --dir /var/lib/memspy/web\n"
     "  memspy attach 4242 --daemon --listen 6060\n"},
    {"run", MS_FOR_RUN, ms_command_run, "[OPTIONS] [--] SCRIPT.py|COMMAND [ARGUMENTS]",
     "start a script or a command, and record its profile",
     "  memspy run app.py               where does its time go?\n"
     "  memspy run -s -o tests.html -- python3 -m pytest\n"},
    {"report", MS_FOR_REPORT, ms_command_report, "CAPTURE|DIR [OPTIONS]",
     "turn a capture into a flame graph, a table or another tool's format",
     "  memspy report app.mspy          write app.html\n"
     "  memspy report app.mspy --from 90s --to 2m -f text\n"
     "  memspy report new.mspy --diff old.mspy\n"},
    {"status", MS_FOR_STATUS, ms_command_status, "[TARGET] [--json]",
     "list the daemons, and how they are doing",
     "  memspy status                   is anything being watched?\n"},
    {"stop", MS_FOR_STOP, ms_command_stop, "TARGET", "end a daemon, by its own id or its target",
     "  memspy stop gunicorn            end the daemon that watches it\n"},
    {"doctor", MS_FOR_DOCTOR, ms_command_doctor, "[TARGET]",
     "say what works here, and how to fix what does not",
     "  memspy doctor 4242              why can it not be profiled?\n"},
};

static const char target_help[] =
    "TARGET is a process id, a word of a Python process's command line, or :PORT.\n"
    "If a process and its workers match, they are all taken.\n";

/* Shows the first example of each command. */
static void print_overview(FILE *out)
{
    fputs("Usage: memspy COMMAND [TARGET] [OPTIONS]\n\n"
          "Shows what a running Python process is doing, from outside and without harm.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < MS_COUNT(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].purpose);
    fprintf(out, "\n%s\nExamples:\n", target_help);
    for (size_t i = 0; i < MS_COUNT(commands); i++)
        fprintf(out, "%.*s\n", (int)strcspn(commands[i].examples, "\n"), commands[i].examples);
    fputs("\nSee `memspy COMMAND --help` for its options, and `man memspy` for the rest.\n"
          "`memspy --version` and `--licenses` say which memspy this is, and its terms.\n",
          out);
}

static void print_help(const struct command *command)
{
    printf("Usage: memspy %s %s\n\n%c%s.\n", command->name, command->operands,
           toupper(command->purpose[0]), command->purpose + 1);
    printf("%s\nOptions:\n", strstr(command->operands, "TARGET") ? target_help : "");
    ms_options_print_help(stdout, command->bit);
    printf("\nExamples:\n%s", command->examples);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; name && i < MS_COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    }
    return NULL;
}

static int flush_and_get_status(void)
{
    struct ms_error err;
    return ms_output_flush_stdout(&err) < 0 ? ms_print_error(&err) : MS_EXIT_DONE;
}

/* Were memspy to exit while a thread finishes a call for it, the call would return a wrong count.
 */
static void await_late_calls(void)
{
    if (!ms_tracer_has_late_calls())
        return;
    ms_signals_catch();
    fflush(stdout);
    ms_say("A stop cut into a system call of the target, and the rest of it is still blocked. "
           "Waiting for it to end. Ctrl-C leaves now, and the call then returns a short count.");
    while (ms_tracer_has_late_calls()) {
        if (ms_signals_poll(NULL, 0, LATE_CALL_POLL).quit)
            ms_tracer_abandon_late_calls();
    }
}

static int run_command(const struct command *command, int argc, char **argv,
                       struct ms_options *options)
{
    struct ms_error err;
    if (ms_options_parse(command->bit, argc, argv, options, &err) < 0) {
        ms_say("memspy: %s; see `memspy %s --help`", err.text, command->name);
        return MS_EXIT_USAGE;
    }
    if (options->help) {
        print_help(command);
        return flush_and_get_status();
    }
    if (options->debuginfod && ms_debuginfod_check(&err) < 0)
        return ms_print_error(&err);
    ms_fd_limit_raise();
    int status = (options->target ? ms_target_find(options) : 0) ?: command->run(options);
    await_late_calls();
    if (ms_shortage_take(&err) == 0)
        return status;
    ms_say("memspy: the result may be incomplete: %s", err.text);
    return status ?: MS_EXIT_FAILED;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return MS_EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) {
        puts("memspy " MS_VERSION);
        return flush_and_get_status();
    }
    if (strcmp(word, "--licenses") == 0) {
        fputs(ms_licences, stdout);
        return flush_and_get_status();
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        const struct command *topic = find_command(argv[2]);
        if (topic)
            print_help(topic);
        else
            print_overview(stdout);
        return flush_and_get_status();
    }

    const struct command *command = find_command(word);
    if (!command) {
        ms_say("memspy: unknown command '%s'; see `memspy --help`", word);
        return MS_EXIT_USAGE;
    }
    struct ms_options options;
    int status = run_command(command, argc - 1, argv + 1, &options);
    free(options.target);
    return status;
}
