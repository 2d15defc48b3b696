#include "memspy/cli/command_words.h"

#include <ctype.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

static bool is_in_word(char character)
{
    return isalnum((unsigned char)character) || character & 0x80 || character == '_' ||
           character == '-';
}

/* A dot ends a word, so that app is in app.py. It starts none, so that app.py is not in my.app.py.
 */
static bool is_whole(const char *text, const char *start, const char *end)
{
    return (start == text || *start == '/' || !(is_in_word(start[-1]) || start[-1] == '.')) &&
           (end[-1] == '/' || !is_in_word(*end));
}

/* A program's name may go on with a version or a variant, as in python3.12 and uwsgi-core. */
static bool names_program(const char *word, const char *path)
{
    const char *name = ms_basename(path);
    size_t length = strlen(word);
    return strncasecmp(name, word, length) == 0 && !isalpha((unsigned char)name[length]) &&
           !(isdigit((unsigned char)name[length]) && isdigit((unsigned char)word[length - 1]));
}

static bool has_path(const char *path, struct ms_command_line line)
{
    ms_autofree char *copy = ms_strdup(line.text);
    const char *folder = strcmp(line.folder, "/") == 0 ? "" : line.folder;
    for (char *rest = copy, *argument; (argument = strsep(&rest, " "));) {
        argument += ms_starts_with(argument, "./") ? 2 : 0;
        ms_autofree char *whole =
            *argument == '/' ? ms_strdup(argument) : ms_format("%s/%s", folder, argument);
        if ((*argument == '/' || *line.folder) && strcmp(whole, path) == 0)
            return true;
    }
    return false;
}

enum ms_word_match ms_word_match(const char *word, const char *path, struct ms_command_line line)
{
    if (names_program(word, line.program) || (path && has_path(path, line)))
        return MS_WORD_WHOLE;
    enum ms_word_match match = MS_WORD_ABSENT;
    for (const char *at = line.text; (at = strcasestr(at, word)); at++) {
        if (is_whole(line.text, at, at + strlen(word)))
            return MS_WORD_WHOLE;
        match = MS_WORD_IN_PART;
    }
    return match;
}
