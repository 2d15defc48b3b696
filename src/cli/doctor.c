/* `memspy doctor`, called by main.c: checks what this machine allows, and tries a given process. */
#include <sys/utsname.h>

#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/base/text.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/settings.h"
#include "memspy/record/sample_once.h"
#include "memspy/target/access.h"
#include "memspy/target/stop_clock.h"

enum verdict {
    WORKS,
    LIMITED,
    BROKEN
};

/* Prints one line of the result. Returns whether @verdict is BROKEN. */
static bool print_finding(enum verdict verdict, const char *topic, const char *text)
{
    static const struct {
        const char *word, *colour;
    } marks[] = {[WORKS] = {"ok", "32"}, [LIMITED] = {"note", "33"}, [BROKEN] = {"FAIL", "31"}};
    if (ms_wants_colour(stdout))
        printf("\033[%sm%-5s\033[0m %s: ", marks[verdict].colour, marks[verdict].word, topic);
    else
        printf("%-5s %s: ", marks[verdict].word, topic);
    ms_put_escaped(stdout, text, "");
    putchar('\n');
    return verdict == BROKEN;
}

static bool print_check(int result, enum verdict if_failed, const char *topic,
                        const char *if_passed, const struct ms_error *err)
{
    return result < 0 ? print_finding(if_failed, topic, err->text)
                      : print_finding(WORKS, topic, if_passed);
}

static bool examine_machine(void)
{
    struct ms_privileges privileges = ms_own_privileges();
    struct ms_error err;
    struct utsname system = {0};
    uname(&system);
    ms_autofree char *kernel =
        ms_format("%s %s on %s", system.sysname, system.release, system.machine);
    print_finding(WORKS, "kernel", kernel);

    bool broken = print_check(ms_check_seccomp(&privileges, &err), BROKEN, "seccomp",
                              "ptrace and process_vm_readv are allowed", &err);
    broken |= print_check(
        ms_check_yama(&privileges, &err), privileges.yama_scope >= 3 ? BROKEN : LIMITED, "Yama",
        privileges.yama_scope == MS_NO_SETTING ? "not in this kernel" : "allows tracing", &err);
    print_check(ms_check_capability(&privileges, &err), LIMITED, "other users",
                "memspy has CAP_SYS_PTRACE, and can read their processes", &err);
    print_check(ms_check_perf_events(&err), LIMITED,
                "perf events (--memory is coarse without them)", "a trial breakpoint worked", &err);
    if (!ms_stop_clocks_exist())
        print_finding(LIMITED, "stops",
                      "without perf events, threads are stopped by interrupts, so time in system "
                      "calls may lack native frames");
    return broken;
}

static void examine_stacks(const struct ms_session *session)
{
    size_t with_gaps = 0;
    ms_vec_each(sample, &session->events.samples) {
        bool has_gap = false;
        for (size_t i = 0; sample->trace && i < sample->trace->count; i++)
            has_gap |= sample->trace->entries[i].kind == MS_ENTRY_GAP;
        with_gaps += has_gap;
    }
    size_t count = session->events.samples.count;
    ms_autofree char *text = ms_format("%zu of %zu thread%s unwound without a gap",
                                       count - with_gaps, count, ms_plural(count));
    print_finding(with_gaps ? LIMITED : WORKS, "native stacks", text);
}

/* Takes a real dump and throws it away. Returns whether that failed. */
static bool examine_process(pid_t pid, bool nonblocking)
{
    struct ms_options options = {
        .sampling = {.period = 1, .native = !nonblocking, .nonblocking = nonblocking}};
    struct ms_session session;
    struct ms_error err;
    int result = ms_sample_once(&session, ms_session_settings_of(&options), pid, &err);
    ms_sample_once_end(&session);
    ms_vec_each(sample, &session.events.samples)
        result = result ?: ms_sample_once_check_sample(sample, &err);
    const struct ms_process_label *process =
        result == 0 ? session.events.samples.items->thread->process : &(struct ms_process_label){0};
    ms_autofree char *topic =
        ms_format("process %d%s", pid, nonblocking ? " with --nonblocking" : "");
    ms_autofree char *found =
        ms_format("Python %s%s, and every thread can be read", process->python_version,
                  process->free_threaded ? " free-threaded" : "");
    if (result == 0 || !nonblocking)
        print_check(result, BROKEN, topic, found, &err);
    if (result == 0 && !nonblocking)
        examine_stacks(&session);
    ms_session_close(&session);
    return result < 0;
}

static void examine_breakpoints(pid_t pid)
{
    struct ms_error err;
    if (ms_check_perf_events(&err) == 0)
        print_check(ms_check_breakpoints(pid, &err), LIMITED, "breakpoints for --memory",
                    "a trial breakpoint worked for the process's user", &err);
}

int ms_command_doctor(const struct ms_options *options)
{
    bool broken = examine_machine();
    if (options->pid) {
        broken = examine_process(options->pid, false);
        if (broken)
            examine_process(options->pid, true);
        else
            examine_breakpoints(options->pid);
    }
    struct ms_error err;
    if (ms_output_flush_stdout(&err) < 0)
        return ms_print_error(&err);
    return broken ? MS_EXIT_FAILED : MS_EXIT_DONE;
}
