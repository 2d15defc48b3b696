#include "memspy/target/maps.h"

#include <errno.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

#define DELETED " (deleted)"
/*
 * The most bytes of an anonymous mapping to count as .bss. The kernel may have merged it with
 * unrelated memory that follows.
 */
#define ZEROED_DATA_SIZE_MAX ((uint64_t)1 << 20)

/* The line is "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". */
static bool parse_line(char *line, struct ms_mapping *mapping)
{
    char *fields[5];
    for (size_t i = 0; i < MS_COUNT(fields); i++) {
        fields[i] = strsep(&line, " ");
        if (!fields[i])
            return false;
    }
    char *end;
    mapping->start = strtoull(fields[0], &end, 16);
    mapping->end = *end ? strtoull(end + 1, NULL, 16) : 0;
    mapping->readable = strchr(fields[1], 'r');
    mapping->writable = strchr(fields[1], 'w');
    mapping->executable = strchr(fields[1], 'x');
    mapping->is_shared = strchr(fields[1], 's');
    mapping->offset = strtoull(fields[2], NULL, 16);
    mapping->device = strtoull(fields[3], &end, 16) << 32;
    mapping->device |= *end ? strtoull(end + 1, NULL, 16) : 0;
    mapping->inode = strtoull(fields[4], NULL, 10);
    if (line && ms_ends_with(line, DELETED))
        line[strlen(line) - strlen(DELETED)] = '\0';
    mapping->path = line ? line + strspn(line, " ") : "";
    return mapping->start < mapping->end;
}

void ms_maps_parse(struct ms_maps *maps, char *text)
{
    free(maps->text);
    maps->text = text;
    maps->mappings.count = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        struct ms_mapping mapping;
        if (!parse_line(line, &mapping))
            continue;
        /* The file is read in pieces, so a map that changes meanwhile can repeat itself. */
        while (maps->mappings.count && ms_vec_last(&maps->mappings)->end > mapping.start)
            maps->mappings.count--;
        ms_vec_push(&maps->mappings, mapping);
    }
}

int ms_maps_read(struct ms_maps *maps, const struct ms_process *process, struct ms_error *err)
{
    if (process->core) {
        process->core_ops->read_maps(process->core, maps);
        return 0;
    }
    ms_autofree char *text = ms_process_read_file(process, "maps", NULL);
    if (!text && errno != ESRCH && errno != ENOENT)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot read the memory map of process %d: %s",
                       process->pid, strerror(errno));
    if (!text || !*text)
        return ms_fail(err, MS_ERR_GONE, "process %d has ended", process->pid);
    ms_maps_parse(maps, ms_steal(text));
    return 0;
}

void ms_maps_free(struct ms_maps *maps)
{
    ms_vec_free(&maps->mappings);
    free(ms_steal(maps->text));
}

const struct ms_mapping *ms_maps_find(const struct ms_maps *maps, uint64_t address)
{
    size_t count = ms_vec_count_up_to(&maps->mappings, address);
    const struct ms_mapping *mapping = count ? &maps->mappings.items[count - 1] : NULL;
    return mapping && address < mapping->end ? mapping : NULL;
}

bool ms_maps_cover(const struct ms_maps *maps, uint64_t address, uint64_t size)
{
    for (const struct ms_mapping *mapping = ms_maps_find(maps, address);
         mapping && mapping->writable; mapping++) {
        if (size <= mapping->end - address)
            return true;
        if (mapping == ms_vec_last(&maps->mappings) || mapping[1].start != mapping->end)
            break;
    }
    return false;
}

/* A library's .bss has no bytes in the file, and follows its data as an anonymous mapping. */
const struct ms_mapping *ms_maps_find_library_data(const struct ms_maps *maps, uint64_t address)
{
    const struct ms_mapping *mapping = ms_maps_find(maps, address);
    if (!mapping || mapping->inode)
        return mapping;
    const struct ms_mapping *before = mapping - 1;
    return mapping > maps->mappings.items && !*mapping->path && before->inode && before->writable &&
                   !before->is_shared && before->end == mapping->start &&
                   address - mapping->start < ZEROED_DATA_SIZE_MAX
               ? before
               : NULL;
}

bool ms_is_first_heap(const struct ms_mapping *mapping)
{
    return strcmp(mapping->path, "[heap]") == 0;
}

bool ms_is_first_stack(const struct ms_mapping *mapping)
{
    return strcmp(mapping->path, "[stack]") == 0;
}
