#include "memspy/top/screen.h"

#include <curses.h>
#include <locale.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "memspy/base/text.h"
#include "memspy/report/summary.h"
#include "memspy/report/table.h"

#define HEADER_ROW 4
#define FIRST_TABLE_ROW (HEADER_ROW + 1)
#define HEADER_COLOUR 1

struct ms_screen {
    SCREEN *terminal;
    attr_t header_style;
    enum ms_grouping grouping;
    enum ms_order order;
    bool has_threads;
    long first_row;
    ms_ranking ranking;
};

int ms_screen_open(bool colour, struct ms_screen **ret, struct ms_error *err)
{
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal)
        return ms_fail(err, MS_ERR_SYSTEM,
                       "cannot draw on a terminal of type '%s'; set TERM, or use --batch",
                       getenv("TERM") ?: "");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(50);

    struct ms_screen *screen = *ret = ms_alloc(sizeof(*screen));
    screen->terminal = terminal;
    screen->header_style = A_REVERSE;
    if (colour && has_colors() && start_color() == OK && use_default_colors() == OK &&
        init_pair(HEADER_COLOUR, COLOR_BLACK, COLOR_CYAN) == OK)
        screen->header_style = COLOR_PAIR(HEADER_COLOUR);
    return 0;
}

void ms_screen_suspend(struct ms_screen *screen)
{
    if (screen)
        endwin();
}

void ms_screen_forget(struct ms_screen *screen)
{
    if (screen)
        clearok(stdscr, TRUE);
}

void ms_screen_close(struct ms_screen *screen)
{
    if (!screen)
        return;
    endwin();
    delscreen(screen->terminal);
    ms_vec_free(&screen->ranking);
    free(screen);
}

/* Fills a row with as much of the UTF-8 @text as fits. What the locale cannot show becomes '?'. */
static void draw_row(int row, attr_t style, const char *text)
{
    if (move(row, 0) == ERR)
        return;
    attrset(style);
    int column = 0;
    while (*text) {
        uint32_t code_point = '?';
        size_t length = ms_utf8_decode(text, &code_point);
        wchar_t character = wcwidth((wchar_t)code_point) < 0 ? L'?' : (wchar_t)code_point;
        if (column + wcwidth(character) > COLS)
            break;
        addnwstr(&character, 1);
        column += wcwidth(character);
        text += MS_MAX(length, 1);
    }
    for (; column < COLS; column++)
        addch(' ');
}

/* The same for text that is then freed. */
static void draw_owned_row(int row, attr_t style, char *text)
{
    draw_row(row, style, text);
    free(text);
}

static long table_height(void)
{
    return MS_MAX(LINES - FIRST_TABLE_ROW - 1, 0);
}

static void follow_resize(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col &&
        is_term_resized(size.ws_row, size.ws_col))
        resizeterm(size.ws_row, size.ws_col);
}

static void draw_table(struct ms_screen *screen, const struct ms_top_view *view)
{
    const struct ms_profile *profile = view->report.profile;
    ms_profile_rank(profile, screen->grouping, screen->order, &screen->ranking);
    long count = (long)screen->ranking.count;
    screen->first_row = MS_MAX(MS_MIN(screen->first_row, count - table_height()), 0);

    draw_owned_row(HEADER_ROW, screen->header_style, ms_table_header(screen->grouping));
    for (long i = 0; i < table_height() && screen->first_row + i < count; i++)
        draw_owned_row(
            FIRST_TABLE_ROW + (int)i, A_NORMAL,
            ms_table_row(profile, screen->grouping, &screen->ranking.items[screen->first_row + i]));
    if (!view->report.figures->samples && view->report.figures->ticks)
        draw_owned_row(FIRST_TABLE_ROW, A_NORMAL,
                       ms_format("No samples: %s", ms_explain_empty(&view->report)));
}

void ms_screen_draw(struct ms_screen *screen, const struct ms_top_view *view)
{
    screen->has_threads = view->report.profile->threads.count;
    follow_resize();
    erase();
    draw_owned_row(0, A_BOLD, ms_table_title(&view->report));
    draw_owned_row(1, A_NORMAL, ms_top_activity_line(view));
    draw_owned_row(2, A_NORMAL, ms_top_quality_line(view));
    draw_table(screen, view);
    draw_owned_row(LINES - 1, screen->header_style,
                   ms_format("q quit   s sort by %s   v %s   r reset   arrows scroll",
                             screen->order == MS_ORDER_OWN ? "total" : "own",
                             screen->has_threads ? "functions/lines/threads" : "functions/lines"));
    refresh();
}

static enum ms_screen_request press(struct ms_screen *screen, int key)
{
    switch (key) {
    case 'q':
    case 'Q':
        return MS_SCREEN_QUIT;
    case 'r':
        return MS_SCREEN_RESET;
    case 's':
        screen->order = screen->order == MS_ORDER_OWN ? MS_ORDER_TOTAL : MS_ORDER_OWN;
        screen->first_row = 0;
        break;
    case 'v':
        screen->grouping =
            (screen->grouping + 1) % (screen->has_threads ? MS_BY_THREAD + 1 : MS_BY_THREAD);
        screen->first_row = 0;
        break;
    case KEY_UP:
    case KEY_DOWN:
        screen->first_row += key == KEY_UP ? -1 : 1;
        break;
    case KEY_PPAGE:
    case KEY_NPAGE:
        screen->first_row += key == KEY_PPAGE ? -table_height() : table_height();
        break;
    case KEY_HOME:
    case KEY_END:
        screen->first_row = key == KEY_HOME ? 0 : (long)screen->ranking.count;
        break;
    default:
        break;
    }
    return MS_SCREEN_NOTHING;
}

enum ms_screen_request ms_screen_read_keys(struct ms_screen *screen)
{
    enum ms_screen_request request = MS_SCREEN_NOTHING;
    for (int key; request != MS_SCREEN_QUIT && (key = getch()) != ERR;)
        request = press(screen, key) ?: request;
    return request;
}
