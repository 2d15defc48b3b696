/* Decides whether a word that the user typed is in a process's command line, for survey.c. */
#pragma once

#include <stdbool.h>

enum ms_word_match {
    MS_WORD_ABSENT,
    MS_WORD_IN_PART, /* as app.py is in my_app.py */
    MS_WORD_WHOLE,
};

struct ms_command_line {
    const char *text;    /* the arguments joined by spaces, or the title that replaced them */
    const char *program; /* the path of the executable; empty if unknown */
    const char *folder;  /* the working folder; empty if unknown */
};

/* Case does not matter. @path is the absolute path of the file that @word names, or NULL. */
enum ms_word_match ms_word_match(const char *word, const char *path, struct ms_command_line line);
