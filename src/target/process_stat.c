#include "memspy/target/process_stat.h"

#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/file.h"

#define STAT_SIZE_MAX 4096

struct ms_stat ms_stat_read(int dir, const char *path)
{
    struct ms_stat stat = {0};
    ms_autofree char *text = ms_read_file(dir, path, STAT_SIZE_MAX, NULL);
    /* The second field is the name, which may hold anything. */
    char *rest = text ? strrchr(text, ')') : NULL;
    for (size_t number = 2; rest && number < MS_COUNT(stat.field); number++)
        stat.field[number] = strtoull(strsep(&rest, " "), NULL, 10);
    return stat;
}
