#include "memspy/top/screen.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/report/line_list.h"
#include "memspy/report/outcome.h"
#include "memspy/report/summary.h"
#include "memspy/report/table.h"
#include "memspy/report/verdict.h"
#include "memspy/top/keys.h"
#include "memspy/top/terminal.h"

#define METER_LABEL_WIDTH 20
#define ROWS_FOR_METERS 14
#define HELP_TEXT_COLUMN 15
#define FUNCTION_WIDTH_MIN 12
#define LEVELS 8
#define TO_THE_END INT_MAX

/* The columns of numbers, which are given up from the right. Each is followed by a space. */
static const char *const number_headings[] = {"  OWN% ", " TOTAL% ", "      OWN ", "    TOTAL "};

struct screen {
    struct ms_top_view *view;
    struct ms_terminal_size size;
    int row;        /* the next row to draw */
    size_t numbers; /* how many of the columns of numbers there is room for */
};

static void next_row(struct screen *screen)
{
    ms_terminal_start_row(screen->row++);
}

/* Writes @text and frees it. */
static void put_owned(enum ms_style style, char *text)
{
    ms_terminal_put(style, text);
    free(text);
}

enum meter {
    CPU,
    GIL,
    RESIDENT,
};

static double reading(const struct ms_top_moment *moment, enum meter meter)
{
    return meter == CPU ? moment->cpu : meter == GIL ? moment->gil : (double)moment->resident;
}

/*
 * Draws a sparkline with a column for each second, newest last. Resident size is scaled from its
 * minimum to its maximum.
 */
static void draw_history(const struct screen *screen, enum meter meter, enum ms_style style)
{
    static const char *const blocks[LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const signs[LEVELS] = {"_", ".", "-", ":", "=", "+", "*", "#"};
    const struct ms_top_picture *picture = &screen->view->picture;
    size_t room = (size_t)MS_MAX(screen->size.columns - METER_LABEL_WIDTH, 0);
    size_t first = picture->moments.count - MS_MIN(picture->moments.count, room);
    double least = meter == RESIDENT ? (double)UINT64_MAX : 0;
    double most = meter == RESIDENT ? 0 : 100;
    for (size_t i = first; i < picture->moments.count; i++) {
        least = MS_MIN(least, reading(&picture->moments.items[i], meter));
        most = MS_MAX(most, reading(&picture->moments.items[i], meter));
    }
    /* Keep a change of a few pages from looking like growth. */
    double range = MS_MAX(most - least, most / 20);
    for (size_t i = first; i < picture->moments.count && range > 0; i++) {
        double share = (reading(&picture->moments.items[i], meter) - least) / range;
        size_t level = (size_t)(share * (LEVELS - 1) + 0.5);
        ms_terminal_put(style, (ms_terminal_has_unicode() ? blocks : signs)[level]);
    }
}

static void draw_meter(struct screen *screen, enum meter meter, const char *name,
                       enum ms_style style)
{
    const struct ms_top_picture *picture = &screen->view->picture;
    struct ms_top_moment now = ms_top_picture_now(picture);
    bool is_off = meter == GIL && picture->recording.stats.without_gil;
    ms_autofree char *value = !picture->moments.count ? ms_strdup("")
                              : is_off                ? ms_strdup("off")
                              : meter == RESIDENT     ? ms_strdup(ms_size_text(now.resident).text)
                                                      : ms_format("%.0f%%", reading(&now, meter));
    next_row(screen);
    put_owned(style, ms_format("%-9s", name));
    put_owned(MS_STYLE_STRONG, ms_format("%9s", value));
    ms_terminal_pad(MS_STYLE_PLAIN, METER_LABEL_WIDTH);
    if (!is_off)
        draw_history(screen, meter, style);
}

static void draw_choices(struct screen *screen)
{
    const struct ms_top_view *view = screen->view;
    uint64_t threads = view->picture.recording.stats.threads;
    next_row(screen);
    if (view->ending || view->paused) {
        put_owned(MS_STYLE_ALERT, ms_format(" %s ", view->ending ?: "Paused"));
        ms_terminal_put(MS_STYLE_PLAIN, " ");
    }
    if (view->measure == MS_VIEW_TIME)
        ms_terminal_put(MS_STYLE_STRONG, view->recent ? "Last 10 s" : "Since the start");
    else
        put_owned(MS_STYLE_STRONG, ms_view_caption(view->measure, &view->picture.estimate));
    if (view->place.has_owner) {
        ms_terminal_put(MS_STYLE_PLAIN, ", in ");
        put_owned(MS_STYLE_STRONG,
                  ms_rank_label(view->profile, view->place.owner_kind, view->place.owner));
    } else {
        put_owned(MS_STYLE_PLAIN, ms_format(", %" PRIu64 " thread%s", threads, ms_plural(threads)));
    }
    if (view->filter[0] && !view->place.has_focus) {
        ms_terminal_put(MS_STYLE_PLAIN, ", filter: ");
        put_owned(MS_STYLE_STRONG, ms_escape(view->filter, ""));
    }
}

/* Draws @text with word wrap, down to the middle of the screen at most, and frees it. */
static void draw_paragraphs(struct screen *screen, enum ms_style style, char *text)
{
    size_t width = (size_t)MS_MAX(screen->size.columns - 1, 1);
    for (const char *rest = text; *rest && screen->row < screen->size.rows / 2;) {
        size_t length = strcspn(rest, "\n");
        const char *space = length > width ? memrchr(rest, ' ', width + 1) : NULL;
        length = space ? (size_t)(space - rest) : length;
        next_row(screen);
        put_owned(style, ms_strndup(rest, length));
        rest += length + (rest[length] != '\0');
    }
    free(text);
}

static void draw_verdict(struct screen *screen)
{
    const struct ms_leak_estimate *estimate = &screen->view->picture.estimate;
    draw_paragraphs(screen, MS_STYLE_STRONG, ms_verdict_headline(estimate));
    if (estimate->holders.count) {
        const struct ms_holder *most = estimate->holders.items;
        ms_autofree char *label = ms_rank_label(screen->view->profile, MS_BY_LINE, most->frame);
        ms_autofree char *range = ms_holder_range_text(most);
        draw_paragraphs(screen, MS_STYLE_STRONG,
                        ms_format("%s holds %s, likely %s.", label,
                                  ms_size_text((uint64_t)most->bytes).text, range));
    }
    draw_paragraphs(screen, MS_STYLE_PLAIN, ms_leak_estimate_text(ms_write_remarks, estimate));
    draw_paragraphs(screen, MS_STYLE_YELLOW, ms_leak_estimate_text(ms_write_blind_spots, estimate));
}

static void draw_heading(struct screen *screen)
{
    const struct ms_top_picture *picture = &screen->view->picture;
    next_row(screen);
    put_owned(MS_STYLE_STRONG, ms_profile_title(screen->view->profile));
    if (screen->size.rows >= ROWS_FOR_METERS) {
        draw_meter(screen, CPU, "CPU", MS_STYLE_GREEN);
        draw_meter(screen, GIL, "GIL", MS_STYLE_YELLOW);
        draw_meter(screen, RESIDENT, "Resident", MS_STYLE_CYAN);
        next_row(screen);
        put_owned(MS_STYLE_FAINT,
                  screen->view->measure == MS_VIEW_TIME || !picture->recording.memory
                      ? ms_quality_line(&picture->recording, picture->since_start.weight)
                      : ms_memory_quality_line(&picture->recording));
        if (picture->last_end.date)
            draw_paragraphs(screen, MS_STYLE_YELLOW,
                            ms_end_text(screen->view->profile, &picture->last_end));
        if (screen->view->measure == MS_VIEW_PEAK && picture->estimate.profile)
            draw_paragraphs(screen, MS_STYLE_STRONG, ms_peak_text(&picture->estimate));
        else if (screen->view->measure != MS_VIEW_TIME && picture->estimate.profile)
            draw_verdict(screen);
    }
    draw_choices(screen);
}

static size_t width_of_numbers(size_t count)
{
    size_t width = 1;
    for (size_t i = 0; i < count; i++)
        width += strlen(number_headings[i]);
    return width;
}

/* Gives up the times, and then the total share unless it is the order, until the labels fit. */
static size_t count_numbers(const struct screen *screen, size_t first, size_t end)
{
    const struct ms_top_view *view = screen->view;
    size_t longest = 0;
    for (size_t i = first; i < end; i++)
        longest = MS_MAX(longest, ms_terminal_width(view->rows.items[i].label ?: ""));
    size_t room = (size_t)screen->size.columns - MS_MIN(longest, (size_t)screen->size.columns);
    bool needs_total = view->sort != MS_TOP_BY_OWN || view->place.has_focus;
    return width_of_numbers(MS_COUNT(number_headings)) <= room ? MS_COUNT(number_headings)
           : needs_total || width_of_numbers(2) <= room        ? 2
                                                               : 1;
}

/* Shortens "function (folder/file:line)" to @room: first the folders, then the function's start. */
static char *fit_label(const char *label, size_t room)
{
    const char *place = strstr(label, " (");
    const char *slash = place ? strrchr(place, '/') : NULL;
    if (ms_terminal_width(label) <= room || !place)
        return ms_strdup(label);
    ms_autofree char *function = ms_strndup(label, (size_t)(place - label));
    ms_autofree char *file = slash ? ms_format(" (...%s", slash) : ms_strdup(place);
    size_t left = MS_MAX(room - MS_MIN(room, ms_terminal_width(file)), FUNCTION_WIDTH_MIN);
    if (ms_terminal_width(function) <= left)
        return ms_format("%s%s", function, file);
    const char *end = function + strlen(function);
    const char *kept = end - MS_MIN((size_t)(end - function), left * MB_LEN_MAX);
    while (*kept && ((*kept & 0xc0) == 0x80 || ms_terminal_width(kept) + strlen("...") > left))
        kept++;
    return ms_format("...%s%s", kept, file);
}

static void draw_columns(struct screen *screen)
{
    const struct ms_top_view *view = screen->view;
    bool by_name = view->sort == MS_TOP_BY_NAME;
    size_t sorted = view->sort == MS_TOP_BY_OWN && !view->place.has_focus ? 0 : 1;
    next_row(screen);
    for (size_t i = 0; i < screen->numbers; i++)
        ms_terminal_put(i == sorted && !by_name ? MS_STYLE_BAR_MARKED : MS_STYLE_BAR,
                        number_headings[i]);
    ms_terminal_put(MS_STYLE_BAR, " ");
    ms_terminal_put(by_name ? MS_STYLE_BAR_MARKED : MS_STYLE_BAR,
                    ms_grouping_name(view->place.grouping));
    ms_terminal_pad(MS_STYLE_BAR, TO_THE_END);
}

static void draw_range(const struct ms_top_view *view, const struct ms_top_row *row,
                       enum ms_style style)
{
    ms_vec_each(holder, &view->picture.estimate.holders) {
        if (holder->frame != row->rank.id || view->place.has_owner ||
            row->relation != MS_EVERYTHING)
            continue;
        ms_autofree char *range = ms_holder_range_text(holder);
        put_owned(style, ms_format("  [%s]", range));
    }
}

static void draw_row(const struct screen *screen, const struct ms_top_row *row, bool selected)
{
    const struct ms_top_view *view = screen->view;
    static const enum ms_style by_origin[] = {[MS_ORIGIN_USER] = MS_STYLE_STRONG,
                                              [MS_ORIGIN_LIBRARY] = MS_STYLE_CYAN,
                                              [MS_ORIGIN_STANDARD] = MS_STYLE_GREEN,
                                              [MS_ORIGIN_NATIVE] = MS_STYLE_MAGENTA,
                                              [MS_ORIGIN_NONE] = MS_STYLE_FAINT};
    if (row->heading) {
        ms_terminal_put(MS_STYLE_YELLOW, row->heading);
        return;
    }
    const struct ms_frame *frame =
        view->place.grouping < MS_BY_THREAD ? &view->profile->frames.items[row->rank.id] : NULL;
    enum ms_style plain = selected ? MS_STYLE_SELECTED : MS_STYLE_PLAIN;
    size_t width = width_of_numbers(screen->numbers);
    size_t columns = (size_t)screen->size.columns;
    ms_autofree char *numbers = ms_rank_columns(&row->rank, view->whole, view->measure);
    put_owned(plain, screen->numbers < MS_COUNT(number_headings)
                         ? ms_format("%.*s ", (int)width - 1, numbers)
                         : ms_steal(numbers));
    put_owned(frame && !selected ? by_origin[ms_frame_origin(frame)] : plain,
              fit_label(row->label, frame ? columns - MS_MIN(columns, width) : SIZE_MAX));
    if (frame && view->measure == MS_VIEW_HELD && view->place.grouping == MS_BY_LINE)
        draw_range(view, row, selected ? plain : MS_STYLE_YELLOW);
    if (frame && frame->source && view->place.grouping == MS_BY_LINE) {
        ms_terminal_put(plain, frame->source_changed ? "  (changed) " : "  ");
        put_owned(selected ? plain : MS_STYLE_FAINT, ms_escape(frame->source, ""));
    }
    ms_terminal_pad(plain, TO_THE_END);
}

static void explain_no_rows(const struct ms_top_view *view)
{
    const struct ms_recording *recording = &view->picture.recording;
    if (view->whole)
        ms_terminal_put(MS_STYLE_PLAIN, view->place.has_focus ? "It has no samples in this time."
                                                              : "No row has that text.");
    else if (view->measure != MS_VIEW_TIME)
        ms_terminal_put(MS_STYLE_PLAIN, view->measure == MS_VIEW_HELD
                                            ? "No line holds growing memory so far."
                                            : "No allocation was sampled so far.");
    else if (recording->stats.samples)
        ms_terminal_put(MS_STYLE_PLAIN, "No samples in this time.");
    else if (recording->stats.ticks)
        put_owned(MS_STYLE_PLAIN, ms_format("No samples: %s", ms_explain_empty(recording)));
}

static void draw_table(struct screen *screen)
{
    struct ms_top_view *view = screen->view;
    size_t room = view->page_rows = (size_t)MS_MAX(screen->size.rows - screen->row - 2, 1);
    size_t first = MS_MIN(view->first_shown, view->rows.count - MS_MIN(view->rows.count, room));
    first = MS_MIN(first, view->selected);
    view->first_shown = MS_MAX(first, view->selected + 1 - MS_MIN(view->selected + 1, room));
    size_t end = MS_MIN(view->rows.count, view->first_shown + room);
    screen->numbers = count_numbers(screen, view->first_shown, end);
    draw_columns(screen);
    for (size_t i = view->first_shown; i < end; i++) {
        next_row(screen);
        draw_row(screen, &view->rows.items[i], i == view->selected);
    }
    if (!view->rows.count) {
        next_row(screen);
        explain_no_rows(view);
    }
}

static void draw_help(struct screen *screen)
{
    next_row(screen);
    ms_terminal_put(MS_STYLE_STRONG, "memspy top: keys");
    screen->row++;
    struct ms_top_key_help help;
    for (size_t i = 0; (help = ms_top_key_help(i)).keys; i++) {
        next_row(screen);
        put_owned(MS_STYLE_CYAN, ms_format("  %s", help.keys));
        ms_terminal_pad(MS_STYLE_PLAIN, HELP_TEXT_COLUMN);
        ms_terminal_put(MS_STYLE_PLAIN, help.text);
    }
    screen->row++;
    next_row(screen);
    ms_terminal_put(MS_STYLE_PLAIN,
                    "OWN is the time in a function itself; TOTAL includes all that it calls.");
    next_row(screen);
    ms_terminal_put(MS_STYLE_PLAIN,
                    "The histories have a column for each second. CPU is in percent of one core.");
    next_row(screen);
    ms_terminal_put(MS_STYLE_STRONG, "your code  ");
    ms_terminal_put(MS_STYLE_CYAN, "libraries  ");
    ms_terminal_put(MS_STYLE_GREEN, "standard library  ");
    ms_terminal_put(MS_STYLE_MAGENTA, "native");
}

static void draw_footer(const struct screen *screen)
{
    const struct ms_top_view *view = screen->view;
    const char *const hints[][2] = {
        {"q", "quit"},
        {"?", "help"},
        {"v", "view"},
        {"s", "sort"},
        {"/", "filter"},
        {view->trail.count ? "Esc" : "Enter", view->trail.count ? "back" : "calls"},
        {view->profile->recording.memory ? "m" : "w",
         view->profile->recording.memory ? ms_view_name((view->measure + 1) % MS_VIEW_COUNT)
                                         : "window"},
        {"p", view->paused ? "go on" : "pause"},
        {"c", "save"},
    };
    ms_terminal_start_row(screen->size.rows - 1);
    if (view->edits_filter) {
        ms_terminal_put(MS_STYLE_BAR, "Filter: ");
        put_owned(MS_STYLE_BAR, ms_escape(view->filter, ""));
        ms_terminal_put(MS_STYLE_BAR, "_   Enter keeps it, Esc clears it");
    } else if (view->notice || view->shows_help) {
        put_owned(MS_STYLE_BAR, ms_escape(view->notice ?: "Any key goes back.", ""));
    } else {
        for (size_t i = 0; i < MS_COUNT(hints); i++) {
            put_owned(MS_STYLE_STRONG, ms_format("%s ", hints[i][0]));
            put_owned(MS_STYLE_BAR, ms_format("%s ", hints[i][1]));
        }
    }
    ms_terminal_pad(MS_STYLE_BAR, TO_THE_END);
}

void ms_screen_draw(struct ms_top_view *view)
{
    struct screen screen = {.view = view, .size = ms_terminal_begin()};
    if (view->shows_help) {
        draw_help(&screen);
    } else {
        draw_heading(&screen);
        draw_table(&screen);
    }
    draw_footer(&screen);
    ms_terminal_show();
}
