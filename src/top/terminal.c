#include "memspy/top/terminal.h"

#include <curses.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "memspy/base/text.h"
#include "memspy/top/keeper.h"

/* How long curses waits after Escape for the rest of a key's sequence. */
#define ESCAPE_DELAY_MILLISECONDS 50

/* Global, like curses' own state. */
static struct {
    SCREEN *screen;
    attr_t styles[MS_STYLE_COUNT];
    bool row_is_open;
    int column;
} terminal;

static void choose_styles(bool colour)
{
    static const struct {
        attr_t plain;
        attr_t with_colour;
        short ink, paper;
    } styles[MS_STYLE_COUNT] = {
        [MS_STYLE_PLAIN] = {A_NORMAL, A_NORMAL, -1, -1},
        [MS_STYLE_STRONG] = {A_BOLD, A_BOLD, -1, -1},
        [MS_STYLE_FAINT] = {A_DIM, A_DIM, -1, -1},
        [MS_STYLE_BAR] = {A_REVERSE, A_NORMAL, COLOR_BLACK, COLOR_GREEN},
        [MS_STYLE_BAR_MARKED] = {A_BOLD, A_NORMAL, COLOR_BLACK, COLOR_CYAN},
        [MS_STYLE_SELECTED] = {A_REVERSE, A_NORMAL, COLOR_BLACK, COLOR_CYAN},
        [MS_STYLE_ALERT] = {A_REVERSE | A_BOLD, A_NORMAL, COLOR_BLACK, COLOR_YELLOW},
        [MS_STYLE_CYAN] = {A_NORMAL, A_NORMAL, COLOR_CYAN, -1},
        [MS_STYLE_GREEN] = {A_NORMAL, A_NORMAL, COLOR_GREEN, -1},
        [MS_STYLE_YELLOW] = {A_NORMAL, A_NORMAL, COLOR_YELLOW, -1},
        [MS_STYLE_MAGENTA] = {A_NORMAL, A_NORMAL, COLOR_MAGENTA, -1},
    };
    colour = colour && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (int i = 0; i < MS_STYLE_COUNT; i++) {
        bool paired = colour && init_pair((short)(i + 1), styles[i].ink, styles[i].paper) == OK;
        terminal.styles[i] = paired ? styles[i].with_colour | COLOR_PAIR(i + 1) : styles[i].plain;
    }
}

int ms_terminal_open(bool colour, struct ms_error *err)
{
    setlocale(LC_CTYPE, "");
    ms_keeper_start();
    terminal.screen = newterm(NULL, stdout, stdin);
    if (!terminal.screen) {
        ms_keeper_stop();
        return ms_fail(err, MS_ERR_SYSTEM,
                       "cannot draw on a terminal of type '%s'; set TERM, or use --batch",
                       getenv("TERM") ?: "");
    }
    ms_keeper_watch(true);
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MILLISECONDS);
    choose_styles(colour);
    return 0;
}

void ms_terminal_suspend(void)
{
    endwin();
    ms_keeper_watch(false);
}

void ms_terminal_close(void)
{
    ms_terminal_suspend();
    ms_keeper_stop();
    delscreen(ms_steal(terminal.screen));
}

void ms_terminal_invalidate(void)
{
    clearok(stdscr, TRUE);
}

int ms_terminal_key(void)
{
    int key = getch();
    return key == ERR ? MS_NO_KEY : key;
}

struct ms_terminal_size ms_terminal_begin(void)
{
    struct winsize size;
    ms_keeper_watch(true);
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col &&
        is_term_resized(size.ws_row, size.ws_col))
        resizeterm(size.ws_row, size.ws_col);
    erase();
    return (struct ms_terminal_size){.rows = LINES, .columns = COLS};
}

void ms_terminal_show(void)
{
    refresh();
}

void ms_terminal_start_row(int row)
{
    terminal.row_is_open = move(row, 0) != ERR;
    terminal.column = 0;
}

static void put_character(wchar_t character)
{
    int width = wcwidth(character);
    /* After the last column, curses has moved on to the next row. */
    terminal.row_is_open &= terminal.column + MS_MAX(width, 1) <= COLS;
    if (terminal.row_is_open) {
        addnwstr(&character, 1);
        terminal.column += width;
    }
}

size_t ms_terminal_width(const char *text)
{
    size_t width = 0;
    while (*text) {
        uint32_t code_point = '?';
        size_t length = ms_utf8_decode(text, &code_point);
        text += MS_MAX(length, 1);
        int own = wcwidth((wchar_t)code_point);
        width += own >= 0 ? (size_t)own : strlen(code_point > 0xffff ? "\\U00000000" : "\\u0000");
    }
    return width;
}

void ms_terminal_put(enum ms_style style, const char *text)
{
    attrset(terminal.styles[style]);
    while (*text && terminal.row_is_open) {
        uint32_t code_point = '?';
        size_t length = ms_utf8_decode(text, &code_point);
        text += MS_MAX(length, 1);
        if (wcwidth((wchar_t)code_point) >= 0) {
            put_character((wchar_t)code_point);
            continue;
        }
        /* The locale cannot show this character, so write it as an escape. */
        char escaped[12];
        snprintf(escaped, sizeof(escaped), code_point > 0xffff ? "\\U%08x" : "\\u%04x", code_point);
        for (const char *at = escaped; *at; at++)
            put_character(*at);
    }
}

void ms_terminal_pad(enum ms_style style, int column)
{
    attrset(terminal.styles[style]);
    while (terminal.row_is_open && terminal.column < column)
        put_character(' ');
}

bool ms_terminal_has_unicode(void)
{
    return wcwidth(0x2588) == 1;
}
