#include "memspy/base/error.h"

#include <stdarg.h>
#include <stdio.h>

void ms_error_set(struct ms_error *err, enum ms_error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->text, sizeof(err->text), format, arguments);
    va_end(arguments);
    err->kind = kind;
}
