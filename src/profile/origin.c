#include "memspy/profile/origin.h"

#include <fnmatch.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

static bool is_in_standard_library(const char *file)
{
    static const char *const patterns[] = {"<frozen *", "*/lib/python3.[0-9]*/*",
                                           "*/lib64/python3.[0-9]*/*", "*/python3[0-9]*.zip/*"};
    for (size_t i = 0; i < MS_COUNT(patterns); i++) {
        if (fnmatch(patterns[i], file, 0) == 0)
            return true;
    }
    return false;
}

enum ms_origin ms_frame_origin(const struct ms_frame *frame)
{
    const char *file = frame->file ?: "";
    if (frame->kind != MS_FRAME_PYTHON)
        return frame->kind == MS_FRAME_NATIVE ? MS_ORIGIN_NATIVE : MS_ORIGIN_NONE;
    if (strstr(file, "/site-packages/") || strstr(file, "/dist-packages/"))
        return MS_ORIGIN_LIBRARY;
    return is_in_standard_library(file) ? MS_ORIGIN_STANDARD : MS_ORIGIN_USER;
}

const char *ms_origin_name(enum ms_origin origin)
{
    static const char *const names[] = {[MS_ORIGIN_USER] = "user",
                                        [MS_ORIGIN_LIBRARY] = "library",
                                        [MS_ORIGIN_STANDARD] = "standard",
                                        [MS_ORIGIN_NATIVE] = "native",
                                        [MS_ORIGIN_NONE] = "none"};
    return names[origin];
}

/* Returns the part of @file that starts with its top-level package, as far as the path shows that.
 */
static const char *package_start(const char *file, enum ms_origin origin)
{
    const char *start = NULL;
    if (ms_starts_with(file, "<frozen "))
        return file + strlen("<frozen ");
    for (const char *at = file; origin == MS_ORIGIN_LIBRARY && (at = strstr(at, "-packages/"));
         at++)
        start = at + strlen("-packages/");
    for (const char *at = file; origin == MS_ORIGIN_STANDARD && (at = strstr(at, "/python3")); at++)
        start = strchr(at + 1, '/') ? strchr(at + 1, '/') + 1 : start;
    if (start)
        return start;
    const char *name = ms_basename(file);
    if (name == file || strcmp(name, "__init__.py") != 0)
        return name;
    const char *slash = memrchr(file, '/', (size_t)(name - file) - 1);
    return slash ? slash + 1 : file;
}

char *ms_frame_package(const struct ms_frame *frame)
{
    const char *start = package_start(frame->file ?: "", ms_frame_origin(frame));
    return ms_strndup(start, strcspn(start, "/.>"));
}

bool ms_is_import_machinery(const struct ms_frame *frame)
{
    const char *file = frame->file ?: "";
    return ms_starts_with(file, "<frozen importlib.") ||
           ms_starts_with(file, "<frozen zipimport") || strstr(file, "/importlib/_bootstrap");
}
