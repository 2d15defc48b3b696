#include "memspy/target/libc_file.h"

#include "memspy/base/text.h"

bool ms_is_libc_file(const char *path)
{
    const char *name = ms_basename(path);
    /* musl is also its own loader, and Alpine installs it under the loader's name. */
    return ms_starts_with(name, "libc.") || ms_starts_with(name, "libc-") ||
           ms_starts_with(name, "ld-musl-");
}
