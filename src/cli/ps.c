/* `memspy ps`, called by main.c: lists the Python processes, as trees. */
#include "memspy/base/clock.h"
#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/process_list.h"
#include "memspy/report/json.h"
#include "memspy/target/access.h"

/* The version of the JSON output. */
#define SCHEMA 1

static json_t *known(bool is_known, json_t *value)
{
    if (is_known)
        return value;
    json_decref(value);
    return json_null();
}

static json_t *process_json(const struct ms_listed *row)
{
    const struct ms_surveyed *process = row->process;
    bool has_version = *process->version.text;
    ms_autofree char *user = process->uid == (uid_t)-1 ? NULL : ms_user_name(process->uid);
    json_t *ports = json_array();
    for (size_t i = 0; i < process->port_count; i++)
        json_array_append_new(ports, json_integer(process->ports[i]));
    /* clang-format off */
    return json_pack("{si si so so so so so so so so so so}",
        "pid", process->pid,
        "ns_pid", process->inner_id,
        "parent", row->parent ? json_integer(row->parent->pid) : json_null(),
        "user", ms_json_text(user),
        "command", ms_json_text(process->command),
        "python_version", known(has_version, json_string(process->version.text)),
        "free_threaded", known(has_version, json_boolean(process->version.free_threaded)),
        "resident", known(process->resident, json_integer((json_int_t)process->resident)),
        "cpu_percent", known(row->cpu_percent >= 0, json_real(row->cpu_percent)),
        "cpu_seconds", known(row->cpu_time, json_real(ms_seconds(row->cpu_time))),
        "ports", known(process->has_ports, ports),
        "container", ms_json_text(*process->container.text ? process->container.text : NULL));
    /* clang-format on */
}

static void print_json(const ms_process_list *list, const ms_texts *notes)
{
    json_t *processes = json_array();
    json_t *sentences = json_array();
    ms_vec_each(row, list)
        json_array_append_new(processes, process_json(row));
    ms_vec_each(note, notes)
        json_array_append_new(sentences, ms_json_text(*note));
    ms_json_print(stdout, json_pack("{si so so}", "schema", SCHEMA, "processes", processes, "notes",
                                    sentences));
}

static int print(const struct ms_survey *survey, bool json, struct ms_error *err)
{
    ms_process_list list = ms_process_list_pythons(survey);
    ms_texts notes = ms_survey_notes(survey);
    if (json)
        print_json(&list, &notes);
    else if (list.count)
        ms_process_list_print(stdout, &list);
    else
        puts("No Python process was found.");
    int result = ms_output_flush_stdout(err);
    for (size_t i = 0; i < notes.count && !json; i++)
        ms_say("%s", notes.items[i]);
    ms_texts_free(&notes);
    ms_vec_free(&list);
    return result;
}

int ms_command_ps(const struct ms_options *options)
{
    struct ms_survey survey;
    struct ms_error err;
    int result =
        ms_survey_take((struct ms_query){0}, &survey, &err) ?: print(&survey, options->json, &err);
    ms_survey_free(&survey);
    return result < 0 ? ms_print_error(&err) : MS_EXIT_DONE;
}
