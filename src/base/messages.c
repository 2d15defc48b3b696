#include "memspy/base/messages.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "memspy/base/text.h"

/* In bytes. A longer message is truncated. */
#define MESSAGE_MAX 8192

static bool progress_shown;

static bool is_capable_terminal(FILE *out)
{
    return isatty(fileno(out)) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

bool ms_wants_colour(FILE *out)
{
    return is_capable_terminal(out) && !*(getenv("NO_COLOR") ?: "");
}

void ms_progress_clear(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

bool ms_progress(const char *format, ...)
{
    /* A job in the background would write over the shell's prompt. */
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (!is_capable_terminal(stderr) || (foreground > 0 && foreground != getpgrp()))
        return false;

    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    struct winsize size;
    int width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
    fprintf(stderr, "\r%.*s\033[K", width - 1, text);
    return progress_shown = true;
}

void ms_say(const char *format, ...)
{
    char text[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    ms_autofree char *safe = ms_escape(text, "");
    ms_progress_clear();
    fprintf(stderr, "%s\n", safe);
}
