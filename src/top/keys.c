#include "memspy/top/keys.h"

#include <curses.h>
#include <limits.h>
#include <string.h>

#include "memspy/base/alloc.h"

#define ESCAPE 27
#define DELETE 127
#define CONTROL(letter) ((letter)&0x1f)

long ms_top_rows_of_key(int key, size_t page_rows)
{
    bool upward = key == KEY_UP || key == 'k' || key == KEY_PPAGE || key == KEY_HOME;
    long rows = key == KEY_UP || key == KEY_DOWN || key == 'k' || key == 'j' ? 1
                : key == KEY_PPAGE || key == KEY_NPAGE                       ? (long)page_rows
                : key == KEY_HOME || key == KEY_END                          ? INT_MAX
                                                                             : 0;
    return upward ? -rows : rows;
}

static void move_selection(struct ms_top_view *view, int key)
{
    ms_top_view_move(view, ms_top_rows_of_key(key, view->page_rows));
}

static void enter(struct ms_top_view *view, int key)
{
    (void)key;
    ms_top_view_enter(view);
}

static void go_back(struct ms_top_view *view, int key)
{
    (void)key;
    if (!ms_top_view_go_back(view))
        view->filter[0] = '\0';
}

static void choose_view(struct ms_top_view *view, int key)
{
    static const char letters[] = "fltP";
    size_t count = view->profile->processes.count > 1 ? MS_BY_PROCESS + 1 : MS_BY_PROCESS;
    const char *letter = strchr(letters, key);
    ms_top_view_show(view, letter ? (enum ms_grouping)(letter - letters)
                                  : (enum ms_grouping)((view->place.grouping + 1) % count));
}

static void choose(struct ms_top_view *view, int key)
{
    if (key == 's' || key == KEY_F(6)) {
        view->sort = (view->sort + 1) % MS_TOP_SORT_COUNT;
        view->place.follows = false;
    }
    if (key == 'm' && view->profile->recording.memory)
        view->measure = (view->measure + 1) % MS_VIEW_COUNT;
    else if (key == 'm')
        view->measure = view->measure == MS_VIEW_TIME ? MS_VIEW_PEAK : MS_VIEW_TIME;
    if (key == 'w' && view->measure != MS_VIEW_TIME)
        ms_top_view_notify(view, ms_strdup("Memory is counted since the start; r starts again."));
    else
        view->recent ^= key == 'w';
    view->paused ^= key == 'p' || key == ' ';
    view->shows_help = key == '?' || key == 'h' || key == KEY_F(1);
}

static void start_filter(struct ms_top_view *view, int key)
{
    (void)key;
    ms_top_view_show(view, view->place.grouping);
    view->edits_filter = true;
}

static const struct binding {
    int keys[6];
    void (*act)(struct ms_top_view *view, int key);
    enum ms_top_request request;
    struct ms_top_key_help help;
} bindings[] = {
    {{KEY_UP, KEY_DOWN, 'k', 'j'}, move_selection, .help = {"Up Down", "select a row"}},
    {{KEY_PPAGE, KEY_NPAGE, KEY_HOME, KEY_END},
     move_selection,
     .help = {"PgUp PgDn", "move by pages; Home and End go to the ends"}},
    {{'\n', '\r', KEY_ENTER, KEY_RIGHT},
     enter,
     .help = {"Enter Right", "its callers and callees; on a thread, its functions"}},
    {{ESCAPE, KEY_LEFT, KEY_BACKSPACE, DELETE},
     go_back,
     .help = {"Esc Left", "go back, or clear the filter"}},
    {{'v', '\t'}, choose_view, .help = {"v Tab", "the next view"}},
    {{'f', 'l', 't', 'P'},
     choose_view,
     .help = {"f l t P", "functions, lines, threads, processes"}},
    {{'s', KEY_F(6)}, choose, .help = {"s", "sort by own time, total time or name"}},
    {{'/', KEY_F(3), KEY_F(4)}, start_filter, .help = {"/", "show only rows that have some text"}},
    {{'m'}, choose, .help = {"m", "time or the peak; with --memory also bytes held or allocated"}},
    {{'w'}, choose, .help = {"w", "the last 10 seconds, or all since the start"}},
    {{'p', ' '}, choose, .help = {"p Space", "freeze the display; sampling goes on"}},
    {{'r'}, NULL, MS_TOP_RESET, {"r", "start counting again"}},
    {{'c', 'S'}, NULL, MS_TOP_SAVE, {"c", "save all so far as a capture, for memspy report"}},
    {{'?', 'h', KEY_F(1)}, choose, .help = {"? h", "this help"}},
    {{'q', 'Q', KEY_F(10)}, NULL, MS_TOP_QUIT, {"q", "quit"}},
};

struct ms_top_key_help ms_top_key_help(size_t index)
{
    return index < MS_COUNT(bindings) ? bindings[index].help : (struct ms_top_key_help){0};
}

/* UTF-8 text arrives one byte at a time. */
bool ms_top_edit_filter(char *filter, int key)
{
    size_t length = strlen(filter);
    if (key == ESCAPE || key == CONTROL('u')) {
        length = 0;
    } else if (key == KEY_BACKSPACE || key == DELETE || key == CONTROL('h')) {
        while (length && (filter[--length] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key <= UCHAR_MAX && length + 1 < MS_TOP_FILTER_MAX) {
        filter[length++] = (char)key;
    }
    filter[length] = '\0';
    return key != ESCAPE && key != '\n' && key != '\r' && key != KEY_ENTER && key != KEY_DOWN &&
           key != KEY_UP;
}

static const struct binding *binding_of(int key)
{
    for (size_t i = 0; key && i < MS_COUNT(bindings); i++) {
        for (size_t j = 0; j < MS_COUNT(bindings[i].keys); j++) {
            if (bindings[i].keys[j] == key)
                return &bindings[i];
        }
    }
    return NULL;
}

enum ms_top_request ms_top_press(struct ms_top_view *view, int key)
{
    if (key == KEY_RESIZE)
        return MS_TOP_NOTHING;
    const struct binding *binding = view->edits_filter ? NULL : binding_of(key);
    ms_top_view_notify(view, NULL);
    if (view->shows_help) {
        view->shows_help = false;
        return binding && binding->request == MS_TOP_QUIT ? MS_TOP_QUIT : MS_TOP_NOTHING;
    }
    if (view->edits_filter)
        view->edits_filter = ms_top_edit_filter(view->filter, key);
    else if (binding && binding->act)
        binding->act(view, key);
    if (!binding || binding->act != move_selection)
        ms_top_view_update(view);
    return binding ? binding->request : MS_TOP_NOTHING;
}
