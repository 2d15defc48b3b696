/* Lets the text of a dump ask its caller for source lines. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct ms_source_finder {
    /* The text of a line, which the caller frees, or NULL. Sets *@changed if it may be outdated. */
    char *(*line)(void *context, uint32_t process, const char *file, int number, bool *changed);
    void *context;
};
