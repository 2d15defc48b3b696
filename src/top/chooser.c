#include "memspy/top/chooser.h"

#include <curses.h>
#include <limits.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/top/keys.h"
#include "memspy/top/terminal.h"

#define ESCAPE 27
/* The rows for the title, the heading and the keys. */
#define FIXED_ROWS 3

static bool is_shown(const struct ms_chooser *chooser, size_t line)
{
    return line < chooser->count && strcasestr(chooser->lines[line], chooser->filter);
}

/* Moves by @steps of the lines that are shown, or as far as they go. */
static void move_selection(struct ms_chooser *chooser, long steps)
{
    long direction = steps < 0 ? -1 : 1;
    for (size_t line = chooser->selected + direction; steps && line < chooser->count;
         line += direction) {
        if (is_shown(chooser, line)) {
            chooser->selected = line;
            steps -= direction;
        }
    }
}

static void select_a_shown_line(struct ms_chooser *chooser)
{
    if (is_shown(chooser, chooser->selected))
        return;
    chooser->selected = 0;
    move_selection(chooser, !is_shown(chooser, 0));
}

/* Returns the rows that it took. The notes get a third of the screen at most. */
static int draw_notes(const struct ms_chooser *chooser, struct ms_terminal_size size)
{
    size_t width = (size_t)MS_MAX(size.columns, 1);
    int row = 1;
    for (size_t i = 0; i < chooser->note_count; i++) {
        for (const char *rest = chooser->notes[i]; *rest && row <= size.rows / 3;) {
            const char *space = strlen(rest) > width ? memrchr(rest, ' ', width + 1) : NULL;
            ms_autofree char *part = ms_strndup(rest, space ? (size_t)(space - rest) + 1 : width);
            ms_terminal_start_row(row++);
            ms_terminal_put(MS_STYLE_YELLOW, part);
            rest += strlen(part);
        }
    }
    return row - 1;
}

static void draw_lines(struct ms_chooser *chooser, int row, size_t room)
{
    size_t place = 0;
    for (size_t line = 0; line < chooser->selected; line++)
        place += is_shown(chooser, line);
    chooser->first_shown =
        MS_MAX(MS_MIN(chooser->first_shown, place), MS_MAX(place + 1, room) - room);
    place = 0;
    for (size_t line = 0; line < chooser->count && place < chooser->first_shown + room; line++) {
        if (!is_shown(chooser, line) || place++ < chooser->first_shown)
            continue;
        enum ms_style style = line == chooser->selected ? MS_STYLE_SELECTED : MS_STYLE_PLAIN;
        ms_terminal_start_row(row++);
        ms_terminal_put(style, chooser->lines[line]);
        ms_terminal_pad(style, INT_MAX);
    }
    if (!place) {
        ms_terminal_start_row(row);
        ms_terminal_put(MS_STYLE_PLAIN, chooser->count ? "No process has that text."
                                                       : "No Python process was found.");
    }
}

static void draw_keys(const struct ms_chooser *chooser)
{
    static const char *const hints[][2] = {{"Enter ", "watch, with those under it "},
                                           {"a ", "watch alone "},
                                           {"/ ", "filter "},
                                           {"r ", "refresh "},
                                           {"q ", "quit "}};
    if (chooser->edits_filter)
        ms_terminal_put(MS_STYLE_BAR, "Type a filter. Enter keeps it, Esc clears it");
    for (size_t i = 0; i < MS_COUNT(hints) && !chooser->edits_filter; i++) {
        ms_terminal_put(MS_STYLE_STRONG, hints[i][0]);
        ms_terminal_put(MS_STYLE_BAR, hints[i][1]);
    }
    ms_terminal_pad(MS_STYLE_BAR, INT_MAX);
}

void ms_chooser_draw(struct ms_chooser *chooser)
{
    struct ms_terminal_size size = ms_terminal_begin();
    select_a_shown_line(chooser);
    ms_terminal_start_row(0);
    ms_terminal_put(MS_STYLE_STRONG, "Choose a Python process");
    if (*chooser->filter || chooser->edits_filter) {
        ms_autofree char *filter = ms_escape(chooser->filter, "");
        ms_terminal_put(MS_STYLE_PLAIN, ", filter: ");
        ms_terminal_put(MS_STYLE_STRONG, filter);
        ms_terminal_put(MS_STYLE_PLAIN, chooser->edits_filter ? "_" : "");
    }
    int note_rows = draw_notes(chooser, size);
    ms_terminal_start_row(note_rows + 1);
    ms_terminal_put(MS_STYLE_BAR, chooser->heading);
    ms_terminal_pad(MS_STYLE_BAR, INT_MAX);
    draw_lines(chooser, note_rows + 2, (size_t)MS_MAX(size.rows - note_rows - FIXED_ROWS, 1));
    ms_terminal_start_row(size.rows - 1);
    draw_keys(chooser);
    ms_terminal_show();
}

enum ms_choice ms_chooser_press(struct ms_chooser *chooser, int key)
{
    if (chooser->edits_filter) {
        chooser->edits_filter = ms_top_edit_filter(chooser->filter, key);
        select_a_shown_line(chooser);
        return MS_CHOSE_NOTHING;
    }
    bool has_line = is_shown(chooser, chooser->selected);
    switch (key) {
    case '\n':
    case '\r':
    case KEY_ENTER:
        return has_line ? MS_CHOSE_TREE : MS_CHOSE_NOTHING;
    case 'a':
        return has_line ? MS_CHOSE_PROCESS : MS_CHOSE_NOTHING;
    case 'r':
        return MS_CHOSE_REFRESH;
    case 'q':
    case 'Q':
    case KEY_F(10):
        return MS_CHOSE_QUIT;
    case ESCAPE:
        *chooser->filter = '\0';
        return MS_CHOSE_NOTHING;
    default:
        chooser->edits_filter = key == '/';
        move_selection(chooser, ms_top_rows_of_key(key, (size_t)MS_MAX(LINES - FIXED_ROWS, 1)));
        return MS_CHOSE_NOTHING;
    }
}
