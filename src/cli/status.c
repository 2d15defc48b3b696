/* `memspy status`, called by main.c: asks every daemon how it is doing, and prints the answers. */
#include "memspy/target/status.h"
#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/base/text.h"
#include "memspy/cli/commands.h"
#include "memspy/record/daemon_client.h"
#include "memspy/report/json.h"

/* The version of the JSON output. */
#define SCHEMA 1
/* How long to wait for all daemons together, and at least for each one. */
#define PATIENCE (5 * MS_SECOND)
#define PATIENCE_MIN (200 * MS_MILLISECOND)

/* Leaves out a daemon that has no part in @wanted. Returns false if one fails to answer. */
static bool add_status(json_t *daemons, struct ms_watch watch, struct ms_watch wanted,
                       uint64_t deadline)
{
    struct ms_daemon_connection call;
    struct ms_error err;
    if (!ms_daemon_call(watch, &call))
        return true;
    if (wanted.target && wanted.target != call.daemon && !ms_watches_overlap(watch, wanted)) {
        ms_daemon_hang_up(&call);
        return true;
    }
    uint64_t left = ms_time_until(deadline);
    ms_autofree char *answer =
        ms_daemon_ask(&call, MS_ASK_STATUS, MS_MAX(left, PATIENCE_MIN), &err);
    ms_daemon_hang_up(&call);
    if (!answer) {
        if (err.kind != MS_ERR_GONE)
            ms_say("Not listed: %s.", err.text);
        return err.kind != MS_ERR_SYSTEM;
    }
    json_t *status = json_loads(answer, 0, NULL);
    if (!json_is_object(status)) {
        json_decref(status);
        ms_say("Not listed: process %d has a daemon's socket, but is no daemon.", call.daemon);
        return true;
    }
    /* These two come from the socket, since the daemon's answer is untrusted. */
    json_object_set_new(status, "pid", json_integer(call.daemon));
    json_object_set_new(status, "target_pid", json_integer(watch.target));
    json_array_append_new(daemons, status);
    return true;
}

static double number_in(const json_t *status, const char *key)
{
    return json_number_value(json_object_get(status, key));
}

static void print_events(const json_t *counts)
{
    bool has_any = false;
    for (enum ms_event_kind kind = 0; kind < MS_EVENT_KIND_COUNT; kind++) {
        double count = number_in(counts, ms_event_kind_name(kind));
        if (count > 0)
            printf("%s%.0f %s%s", has_any ? ", " : "        events: ", count,
                   ms_event_kind_name(kind), count > 1 ? "s" : "");
        has_any |= count > 0;
    }
    if (has_any)
        putchar('\n');
}

static void print_status(const json_t *status)
{
    bool is_aside = json_is_integer(json_object_get(status, "aside_for"));
    ms_autofree char *state = is_aside ? ms_format("aside for %.0f", number_in(status, "aside_for"))
                                       : ms_strdup("sampling");
    double bytes = number_in(status, "bytes");
    printf("%7.0f %7.0f  %-17s %5.0f %5.0f Hz %7.2f%% %9s  ", number_in(status, "pid"),
           number_in(status, "target_pid"), state, number_in(status, "processes"),
           number_in(status, "rate"), number_in(status, "overhead_percent"),
           ms_size_text(bytes > 0 && bytes < 1e18 ? (uint64_t)bytes : 0).text);
    ms_put_escaped(stdout, json_string_value(json_object_get(status, "dir")) ?: "", "");
    putchar('\n');
    print_events(json_object_get(status, "events"));

    const json_t *errors = json_object_get(status, "errors");
    for (size_t i = 0; i < json_array_size(errors); i++) {
        fputs("        error: ", stdout);
        ms_put_escaped(stdout, json_string_value(json_array_get(errors, i)) ?: "", "");
        putchar('\n');
    }
}

static int by_target(const void *left, const void *right)
{
    return MS_COMPARE(((const struct ms_watch *)left)->target,
                      ((const struct ms_watch *)right)->target);
}

int ms_command_status(const struct ms_options *options)
{
    struct ms_watch wanted = {.target = options->pid ? ms_process_of_thread(options->pid) : 0,
                              .with_descendants = options->sampling.subprocesses};
    ms_watches watches = {0};
    ms_list_watches(&watches);
    ms_vec_sort(&watches, by_target);
    json_t *daemons = json_array();
    bool complete = true;
    uint64_t deadline = ms_now() + PATIENCE;
    ms_vec_each(watch, &watches)
        complete &= add_status(daemons, *watch, wanted, deadline);
    ms_vec_free(&watches);

    if (options->json)
        ms_json_print(stdout, json_pack("{si sO}", "schema", SCHEMA, "daemons", daemons));
    else if (json_array_size(daemons))
        printf("%7s %7s  %-17s %5s %8s %8s %9s  %s\n", "DAEMON", "TARGET", "STATE", "PROCS", "RATE",
               "OVERHEAD", "SIZE", "FOLDER");
    else if (wanted.target)
        printf("No daemon is or watches process %d.\n", wanted.target);
    else
        puts("No daemon is running.");
    for (size_t i = 0; !options->json && i < json_array_size(daemons); i++)
        print_status(json_array_get(daemons, i));
    json_decref(daemons);

    struct ms_error err;
    if (ms_output_flush_stdout(&err) < 0)
        return ms_print_error(&err);
    return complete ? MS_EXIT_DONE : MS_EXIT_FAILED;
}
