#include "memspy/cli/process_list.h"

#include <sys/ioctl.h>

#include "memspy/base/buffer.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/target/access.h"

/* How long the use of the CPU is watched. The kernel's clocks lag by a tick, of up to 10 ms. */
#define MEASURING_TIME (250 * MS_MILLISECOND)
/* Bounds the walk to the root, in case ids that were reused during the survey form a cycle. */
#define GENERATIONS_MAX 1024
/* The most ports in a row of text, process ids in a note, and levels that are indented. */
#define PORTS_SHOWN 3
#define IDS_SHOWN 5
#define INDENTS_MAX 16

enum column {
    PID,
    USER,
    VERSION,
    RESIDENT,
    CPU,
    PORTS,
    CONTAINER,
    COMMAND,
    COLUMN_COUNT,
};

static const struct {
    const char *heading;
    bool is_number;
} columns[] = {
    [PID] = {"PID", true},         [USER] = {"USER"},       [VERSION] = {"PYTHON"},
    [RESIDENT] = {"MEMORY", true}, [CPU] = {"CPU", true},   [PORTS] = {"PORTS"},
    [CONTAINER] = {"CONTAINER"},   [COMMAND] = {"COMMAND"},
};

static const struct ms_surveyed *listed_ancestor(const struct ms_survey *survey,
                                                 const struct ms_surveyed *process,
                                                 const bool *is_listed)
{
    for (int i = 0; i < GENERATIONS_MAX && (process = ms_survey_parent(survey, process)); i++) {
        if (is_listed[process - survey->processes.items])
            return process;
    }
    return NULL;
}

/* Appends those of @all whose parent is @parent, each with its descendants. */
/* NOLINTNEXTLINE(misc-no-recursion): it goes as deep as the tree of processes */
static void add_children(ms_process_list *list, const ms_process_list *all,
                         const struct ms_surveyed *parent, size_t depth)
{
    ms_vec_each(row, all) {
        if (row->parent != parent)
            continue;
        size_t place = list->count;
        ms_vec_push(list, *row);
        add_children(list, all, row->process, depth + 1);
        list->items[place].depth = depth;
        list->items[place].descendants = list->count - place - 1;
    }
}

ms_process_list ms_process_list_make(const struct ms_survey *survey, ms_process_test *test)
{
    const struct ms_surveyed *processes = survey->processes.items;
    ms_autofree bool *is_listed = ms_alloc(survey->processes.count);
    ms_process_list all = {0};
    ms_process_list list = {0};
    for (size_t i = 0; i < survey->processes.count; i++)
        is_listed[i] = test(survey, &processes[i]);
    for (size_t i = 0; i < survey->processes.count; i++) {
        if (is_listed[i])
            ms_vec_push(&all, (struct ms_listed){
                                  .process = &processes[i],
                                  .parent = listed_ancestor(survey, &processes[i], is_listed),
                                  .cpu_percent = -1});
    }
    add_children(&list, &all, NULL, 0);
    ms_vec_free(&all);
    return list;
}

static bool is_python(const struct ms_survey *survey, const struct ms_surveyed *process)
{
    (void)survey;
    return process->kind == MS_SURVEYED_PYTHON;
}

ms_process_list ms_process_list_pythons(const struct ms_survey *survey)
{
    ms_process_list list = ms_process_list_make(survey, is_python);
    ms_process_list_measure(&list);
    return list;
}

void ms_process_list_measure(ms_process_list *list)
{
    ms_autofree uint64_t *starts = ms_alloc(list->count * sizeof(*starts));
    for (size_t i = 0; i < list->count; i++) {
        starts[i] = ms_now();
        list->items[i].cpu_time = ms_cpu_time_of(list->items[i].process->pid);
    }
    ms_sleep(list->count ? MEASURING_TIME : 0);
    for (size_t i = 0; i < list->count; i++) {
        struct ms_listed *row = &list->items[i];
        uint64_t now = ms_cpu_time_of(row->process->pid);
        if (row->cpu_time && now >= row->cpu_time)
            row->cpu_percent =
                100.0 * (double)(now - row->cpu_time) / (double)(ms_now() - starts[i]);
        row->cpu_time = MS_MAX(now, row->cpu_time);
    }
}

static char *ports_text(const struct ms_surveyed *process)
{
    if (!process->port_count)
        return ms_strdup(process->has_ports ? "-" : "?");
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    for (size_t i = 0; i < MS_MIN(process->port_count, PORTS_SHOWN); i++)
        fprintf(out, "%s:%u", i ? "," : "", process->ports[i]);
    if (process->port_count > PORTS_SHOWN)
        fprintf(out, ",+%zu", process->port_count - PORTS_SHOWN);
    return ms_text_stream_close(&stream);
}

/* In brief, the interpreter loses its folder, and so does a script in a bin folder after it. */
static char *command_text(const struct ms_listed *row, bool is_brief)
{
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    const char *rest = row->process->command;
    fprintf(out, "%*s", 2 * (int)MS_MIN(row->depth, INDENTS_MAX), "");
    for (int i = 0; is_brief && i < 2 && *rest == '/'; i++) {
        ms_autofree char *path = ms_strndup(rest, strcspn(rest, " ") + 1);
        const char *name = ms_basename(path);
        if (i && (name - path < 5 || !ms_starts_with(name - 5, "/bin/")))
            break;
        ms_put_escaped(out, name, "");
        rest += strlen(path);
    }
    ms_put_escaped(out, rest, "");
    return ms_text_stream_close(&stream);
}

static void fill_cells(char **cells, const struct ms_listed *row, bool is_brief)
{
    const struct ms_surveyed *process = row->process;
    ms_autofree char *user = process->uid == (uid_t)-1 ? NULL : ms_user_name(process->uid);
    cells[PID] = ms_format("%d", process->pid);
    cells[USER] = ms_escape(user ?: "?", "");
    cells[VERSION] =
        *process->version.text
            ? ms_format("%s%s", process->version.text, process->version.free_threaded ? "t" : "")
            : ms_strdup(process->kind == MS_SURVEYED_OTHER ? "-" : "?");
    cells[RESIDENT] = ms_strdup(process->resident ? ms_size_text(process->resident).text : "?");
    cells[CPU] = row->cpu_percent < 0 ? ms_strdup("?") : ms_format("%.0f%%", row->cpu_percent);
    cells[PORTS] = ports_text(process);
    cells[CONTAINER] = ms_escape(*process->container.text ? process->container.text : "-", " ");
    cells[COMMAND] = command_text(row, is_brief);
}

ms_texts ms_process_list_lines(const ms_process_list *list, bool is_brief)
{
    size_t cell_count = (list->count + 1) * COLUMN_COUNT;
    ms_autofree char **cells = ms_alloc(cell_count * sizeof(*cells));
    int widths[COLUMN_COUNT] = {0};
    bool has_containers = false;
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        cells[column] = ms_strdup(columns[column].heading);
    for (size_t i = 0; i < list->count; i++) {
        fill_cells(cells + (i + 1) * COLUMN_COUNT, &list->items[i], is_brief);
        has_containers |= *list->items[i].process->container.text != '\0';
    }
    for (size_t i = 0; i < cell_count; i++)
        widths[i % COLUMN_COUNT] = MS_MAX(widths[i % COLUMN_COUNT], (int)strlen(cells[i]));

    ms_texts lines = {0};
    for (char **row = cells; row < cells + cell_count; row += COLUMN_COUNT) {
        struct ms_text_stream stream;
        FILE *out = ms_text_stream_open(&stream);
        for (enum column column = 0; column < COLUMN_COUNT; column++) {
            if (column == COMMAND)
                fputs(row[column], out);
            else if (column != CONTAINER || has_containers)
                fprintf(out, "%*s  ", columns[column].is_number ? widths[column] : -widths[column],
                        row[column]);
            free(row[column]);
        }
        ms_vec_push(&lines, ms_text_stream_close(&stream));
    }
    return lines;
}

void ms_process_list_print(FILE *out, const ms_process_list *list)
{
    struct winsize size = {0};
    bool is_terminal = ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col;
    ms_texts lines = ms_process_list_lines(list, is_terminal);
    ms_vec_each(line, &lines) {
        const char *end = *line;
        for (size_t count = 0; *end && (!is_terminal || count < size.ws_col); count++)
            end += ms_utf8_decode(end, &(uint32_t){0}) ?: 1;
        fprintf(out, "%.*s\n", (int)(end - *line), *line);
    }
    ms_texts_free(&lines);
}

/* Returns why something is unknown of @process, to follow "Process N: ", or NULL. */
static const char *problem_of(const struct ms_surveyed *process)
{
    if (!process->has_answered)
        return "no answer within a second; its memory map may be locked, or its files on a server "
               "that is down";
    if (process->kind != MS_SURVEYED_PYTHON)
        return NULL;
    if (process->is_denied || !process->has_ports)
        return "no permission to see what is marked with ?; run memspy with sudo, or see `memspy "
               "doctor PID`";
    return *process->problem ? process->problem : NULL;
}

/* Returns one note for @first and the later processes with the same problem. */
static char *shared_note(const struct ms_survey *survey, size_t first, bool *is_noted)
{
    const char *problem = problem_of(&survey->processes.items[first]);
    ms_buffer ids = {0};
    size_t count = 0;
    for (size_t i = first; i < survey->processes.count; i++) {
        if (strcmp(problem_of(&survey->processes.items[i]) ?: "", problem) != 0)
            continue;
        is_noted[i] = true;
        if (count++ < IDS_SHOWN)
            ms_buffer_add_format(&ids, "%s%d", i > first ? ", " : "",
                                 survey->processes.items[i].pid);
    }
    if (count > IDS_SHOWN)
        ms_buffer_add_format(&ids, " and %zu more", count - IDS_SHOWN);
    char *note = ms_format("Process%s %.*s: %s.", count > 1 ? "es" : "", (int)ids.count,
                           (const char *)ids.items, problem);
    ms_vec_free(&ids);
    return note;
}

ms_texts ms_survey_notes(const struct ms_survey *survey)
{
    ms_texts notes = {0};
    ms_autofree bool *is_noted = ms_alloc(survey->processes.count);
    size_t denied = 0;
    for (size_t i = 0; i < survey->processes.count; i++) {
        const struct ms_surveyed *process = &survey->processes.items[i];
        denied += process->is_denied && process->kind == MS_SURVEYED_UNKNOWN;
        if (!is_noted[i] && problem_of(process))
            ms_vec_push(&notes, shared_note(survey, i, is_noted));
    }
    if (denied)
        ms_vec_push(&notes,
                    ms_format("No permission to see whether %zu other process%s Python; that takes "
                              "sudo, or CAP_SYS_PTRACE in a container.",
                              denied, denied == 1 ? " runs" : "es run"));
    if (survey->is_hidden)
        ms_vec_push(&notes,
                    ms_strdup("/proc hides the processes of other users; run memspy with sudo."));
    return notes;
}

void ms_texts_free(ms_texts *lines)
{
    ms_vec_each(line, lines)
        free(*line);
    ms_vec_free(lines);
}
