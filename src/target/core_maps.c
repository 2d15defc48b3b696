/*
 * Part of core.h: rebuilds a core's memory map, which it does not record as such, and lists its
 * pages that hold data.
 */
#include <inttypes.h>
#include <string.h>

#include "memspy/target/core.h"

/* Pages for each read, to save system calls. */
#define PAGES_AT_ONCE 256
/* The most program headers that a plausible ELF object has. */
#define SEGMENTS_MAX 64
/*
 * The most bytes from the program's end to the heap, which the kernel starts at a random distance.
 */
#define HEAP_DISTANCE_MAX ((uint64_t)2 << 30)
/* A file's data segment of up to this many bytes is listed in full, as in pagemap.c. */
#define SMALL_SEGMENT_SIZE ((uint64_t)256 << 10)

static void add_segments(struct ms_core *core, struct ms_map *covered)
{
    ms_vec_each(segment, &core->segments) {
        struct ms_mapping mapping = {.start = segment->start, .end = segment->end, .path = ""};
        size_t count = ms_vec_count_up_to(&core->file_mappings, segment->start);
        const struct ms_mapping *named = count ? &core->file_mappings.items[count - 1] : NULL;
        if (named && segment->start < named->end) {
            mapping = *named;
            mapping.offset += segment->start - named->start;
            mapping.start = segment->start;
            mapping.end = segment->end;
            ms_map_put(covered, named->start);
        } else if (segment->start == core->vdso) {
            mapping.path = "[vdso]";
        } else if (ms_range_holds((struct ms_range){segment->start, segment->end},
                                  core->main_stack_address)) {
            mapping.path = "[stack]";
        }
        mapping.readable = segment->flags & PF_R;
        mapping.writable = segment->flags & PF_W;
        mapping.executable = segment->flags & PF_X;
        ms_vec_push(&core->maps.mappings, mapping);
    }
}

/*
 * Adds the file mappings that have no segment. gcore writes none for what it leaves out, so only a
 * library's headers tell which of those are code.
 */
static void add_unstored(struct ms_core *core, const struct ms_map *covered)
{
    ms_vec_each(named, &core->file_mappings) {
        if (!ms_map_find(covered, named->start)) {
            named->readable = true;
            ms_vec_push(&core->maps.mappings, *named);
        }
    }
    ms_vec_sort(&core->maps.mappings, ms_compare_keys);
    size_t kept = 0;
    ms_vec_each(mapping, &core->maps.mappings) {
        if (!kept || core->maps.mappings.items[kept - 1].end <= mapping->start)
            core->maps.mappings.items[kept++] = *mapping;
    }
    core->maps.mappings.count = kept;
    ms_vec_each(mapping, &core->maps.mappings) {
        struct ms_image image;
        if (!mapping->inode || ms_map_find(covered, mapping->start) || mapping->writable ||
            mapping->executable)
            continue;
        mapping->executable = true;
        mapping->executable = ms_image_locate(&core->own_reader, &core->maps, mapping, &image);
    }
}

/* Adds the mappings of the ELF object whose headers are at @base, for a core without notes. */
static void name_object(struct ms_core *core, uint64_t base, struct ms_map *numbers,
                        struct ms_map *files_by_dynamic)
{
    Elf64_Ehdr header;
    Elf64_Phdr parts[SEGMENTS_MAX];
    if (!ms_peek(&core->own_reader, base, &header, sizeof(header)) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > SEGMENTS_MAX ||
        !ms_peek(&core->own_reader, base + header.e_phoff, parts, header.e_phnum * sizeof(*parts)))
        return;
    ms_autofree char *path = ms_format("[the object at 0x%" PRIx64 "]", base);
    uint64_t number = ms_core_number_file(core, path, numbers);
    uint64_t bias = header.e_type == ET_EXEC ? 0 : base;
    for (const Elf64_Phdr *part = parts; part < parts + header.e_phnum; part++) {
        struct ms_mapping mapping = {
            .start = (bias + part->p_vaddr) & -MS_PAGE_SIZE,
            .end = (bias + part->p_vaddr + part->p_filesz + MS_PAGE_SIZE - 1) & -MS_PAGE_SIZE,
            .offset = part->p_offset & -MS_PAGE_SIZE,
            .inode = number,
            .path = core->files.items[number - 1].path};
        if (part->p_type == PT_LOAD && mapping.start < mapping.end &&
            (!core->file_mappings.count || ms_vec_last(&core->file_mappings)->end <= mapping.start))
            ms_vec_push(&core->file_mappings, mapping);
        if (part->p_type == PT_DYNAMIC)
            ms_map_put(files_by_dynamic, bias + part->p_vaddr)->number = number;
    }
}

static void name_objects(struct ms_core *core)
{
    struct ms_map numbers = {0};
    struct ms_map files_by_dynamic = {0};
    ms_vec_each(segment, &core->segments)
        name_object(core, segment->start, &numbers, &files_by_dynamic);
    ms_core_name_libraries(core, &files_by_dynamic);
    ms_map_free(&numbers);
    ms_map_free(&files_by_dynamic);
}

static void name_heap(struct ms_core *core)
{
    const struct ms_mapping *code = ms_maps_find(&core->maps, core->entry);
    struct ms_image program;
    if (!code || !ms_image_locate(&core->own_reader, &core->maps, code, &program))
        return;
    uint64_t end = (program.range.end + MS_PAGE_SIZE - 1) & -MS_PAGE_SIZE;
    uint64_t gap_max = HEAP_DISTANCE_MAX;
    ms_vec_each(mapping, &core->maps.mappings) {
        if (mapping->end <= end)
            continue;
        if (!mapping->writable || *mapping->path || MS_MAX(mapping->start, end) - end > gap_max)
            return;
        mapping->path = "[heap]";
        /* The heap continues in the next mapping if it grew after a fork, or madvise split it. */
        end = mapping->end;
        gap_max = 0;
    }
}

void ms_core_build_maps(struct ms_core *core)
{
    struct ms_map seen = {0};
    if (!core->file_mappings.count)
        name_objects(core);
    add_segments(core, &seen);
    add_unstored(core, &seen);
    ms_map_free(&seen);
    name_heap(core);
}

void ms_core_read_maps(const struct ms_core *core, struct ms_maps *ret)
{
    ret->mappings.count = 0;
    ms_vec_each(mapping, &core->maps.mappings)
        ms_vec_push(&ret->mappings, *mapping);
}

static bool is_zero(const uint8_t *page)
{
    return !page[0] && memcmp(page, page + 1, MS_PAGE_SIZE - 1) == 0;
}

void ms_core_read_pages(struct ms_core *core, struct ms_range wanted_whole, ms_page_runs *ret)
{
    ms_autofree uint8_t *pages = ms_alloc(PAGES_AT_ONCE * MS_PAGE_SIZE);
    ret->count = 0;
    ms_vec_each(mapping, &core->maps.mappings) {
        bool is_wanted = mapping->inode &&
                         (mapping->end - mapping->start <= SMALL_SEGMENT_SIZE ||
                          (mapping->start < wanted_whole.end && wanted_whole.start < mapping->end));
        struct ms_reader *reader = is_wanted ? &core->reader : &core->own_reader;
        for (uint64_t page = mapping->start; mapping->writable && page < mapping->end;) {
            struct ms_span span = {.address = page,
                                   .size =
                                       MS_MIN(mapping->end - page, PAGES_AT_ONCE * MS_PAGE_SIZE),
                                   .into = pages};
            size_t count = reader->gather(reader, &span, 1) / MS_PAGE_SIZE;
            if (!count)
                break;
            for (size_t i = 0; i < count; i++, page += MS_PAGE_SIZE) {
                if (is_wanted || !is_zero(pages + i * MS_PAGE_SIZE))
                    ms_page_runs_add(ret, (struct ms_page_run){.start = page,
                                                               .end = page + MS_PAGE_SIZE,
                                                               .state = MS_PAGE_OWN});
            }
        }
    }
}
