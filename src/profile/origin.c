#include "memspy/profile/origin.h"

#include <fnmatch.h>
#include <string.h>

#include "memspy/base/alloc.h"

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
