#include "memspy/analysis/time_shares.h"

#include <string.h>

#include "memspy/base/alloc.h"

#define NO_ROW UINT32_MAX

/* The rows of one list, while it is built. */
struct rows {
    const struct ms_profile *profile;
    ms_package_times *list;
    struct ms_map by_name;
    ms_ids by_frame; /* the row plus one, or 0 until it is looked up */
};

/* Takes over @name. */
static uint32_t row_named(struct rows *rows, char *name, enum ms_origin origin)
{
    struct ms_map_entry *entry =
        ms_map_put(&rows->by_name, ms_hash_pair(ms_hash_bytes(name, strlen(name)), origin));
    if (entry->number) {
        free(name);
    } else {
        ms_vec_push(rows->list, (struct ms_package_time){.name = name, .origin = origin});
        entry->number = rows->list->count;
    }
    return (uint32_t)entry->number - 1;
}

static uint32_t row_of(struct rows *rows, uint32_t index, bool joins_own_code)
{
    const struct ms_frame *frame = &rows->profile->frames.items[index];
    ms_vec_lengthen(&rows->by_frame, (size_t)index + 1);
    if (!rows->by_frame.items[index]) {
        enum ms_origin origin = ms_frame_origin(frame);
        char *name = origin == MS_ORIGIN_NONE                     ? ms_strdup(frame->function)
                     : origin == MS_ORIGIN_NATIVE                 ? ms_strdup("[native threads]")
                     : origin == MS_ORIGIN_USER && joins_own_code ? ms_strdup("[your code]")
                                                                  : ms_frame_package(frame);
        rows->by_frame.items[index] = row_named(rows, name, origin) + 1;
    }
    return rows->by_frame.items[index] - 1;
}

static int largest_first(const void *left, const void *right)
{
    const struct ms_package_time *a = left;
    const struct ms_package_time *b = right;
    return MS_COMPARE(b->weights.total, a->weights.total) ?: strcmp(a->name, b->name);
}

static void finish_rows(struct rows *rows)
{
    ms_vec_sort(rows->list, largest_first);
    while (rows->list->count && !ms_vec_last(rows->list)->weights.total)
        free(rows->list->items[--rows->list->count].name);
    ms_map_free(&rows->by_name);
    ms_vec_free(&rows->by_frame);
}

/* Returns the package of a stack, given that of its caller. */
static uint32_t package_at(struct rows *rows, uint32_t frame_index, uint32_t outer)
{
    const struct ms_frame *frame = &rows->profile->frames.items[frame_index];
    if (outer != NO_ROW && frame->kind != MS_FRAME_PYTHON && !ms_is_gc_frame(frame))
        return outer;
    uint32_t own = row_of(rows, frame_index, true);
    if (outer == NO_ROW)
        return own;
    /* Code with no file, such as a dataclass's methods, is its caller's. */
    const struct ms_package_time *packages = rows->list->items;
    bool is_helper =
        packages[own].origin == MS_ORIGIN_STANDARD || (frame->file && frame->file[0] == '<');
    return is_helper && packages[outer].origin == MS_ORIGIN_LIBRARY ? outer : own;
}

static void sum_packages(const struct ms_profile *profile, struct ms_time_shares *shares)
{
    const struct ms_stack_tree *stacks = &profile->stacks;
    struct rows rows = {.profile = profile, .list = &shares->packages};
    ms_autofree uint32_t *packages = ms_alloc((stacks->nodes.count + 1) * sizeof(*packages));
    packages[MS_EMPTY_STACK] = NO_ROW;
    for (size_t stack = 1; stack < stacks->nodes.count; stack++) {
        struct ms_stack_node node = stacks->nodes.items[stack];
        packages[stack] = package_at(&rows, node.frame, packages[node.caller]);
    }
    ms_vec_each(tally, &profile->tallies) {
        struct ms_weights *weights = &shares->packages.items[packages[tally->stack]].weights;
        weights->total = weights->own += tally->weight;
    }
    finish_rows(&rows);
}

/* What the frames up to one node of the tree of stacks are importing. */
struct import {
    bool is_in_machinery;
    uint32_t row;   /* of the innermost module */
    uint32_t outer; /* the stack of that module's importer */
    uint32_t depth; /* in modules */
};

/* Bounds the work for each stack. Real imports do not nest nearly so deep. */
#define IMPORT_DEPTH_MAX 256

static struct import import_at(struct rows *rows, struct ms_stack_node node, struct import import)
{
    const struct ms_frame *frame = &rows->profile->frames.items[node.frame];
    if (frame->kind != MS_FRAME_PYTHON)
        return import;
    if (import.is_in_machinery && strcmp(frame->function, "<module>") == 0 &&
        import.depth < IMPORT_DEPTH_MAX)
        import = (struct import){.row = row_of(rows, node.frame, false),
                                 .outer = node.caller,
                                 .depth = import.depth + 1};
    import.is_in_machinery = ms_is_import_machinery(frame);
    return import;
}

static void sum_imports(const struct ms_profile *profile, struct ms_time_shares *shares)
{
    const struct ms_stack_tree *stacks = &profile->stacks;
    struct rows rows = {.profile = profile, .list = &shares->imports};
    ms_autofree struct import *imports = ms_alloc((stacks->nodes.count + 1) * sizeof(*imports));
    for (size_t stack = 1; stack < stacks->nodes.count; stack++) {
        struct ms_stack_node node = stacks->nodes.items[stack];
        imports[stack] = import_at(&rows, node, imports[node.caller]);
    }
    ms_autofree size_t *counted = ms_alloc(shares->imports.count * sizeof(*counted));
    size_t serial = 0; /* of the tally, which counts once for each module */
    ms_vec_each(tally, &profile->tallies) {
        const struct import *import = &imports[tally->stack];
        serial++;
        shares->in_imports += import->depth || import->is_in_machinery ? tally->weight : 0;
        if (import->depth)
            shares->imports.items[import->row].weights.own += tally->weight;
        for (; import->depth; import = &imports[import->outer]) {
            if (counted[import->row] != serial)
                shares->imports.items[import->row].weights.total += tally->weight;
            counted[import->row] = serial;
        }
    }
    finish_rows(&rows);
}

static void sum_lines(const struct ms_profile *profile, struct ms_time_shares *shares)
{
    ms_autofree uint32_t *credited = ms_credit_stacks(profile);
    ms_lines *lines = &shares->own_lines;
    ms_lines_sum_credited(profile, &profile->tallies, credited, lines);
    size_t kept = 0;
    ms_vec_each(line, lines) {
        const struct ms_frame *frame = &profile->frames.items[line->frame];
        shares->in_gc += ms_is_gc_frame(frame) ? line->weight : 0;
        if (ms_frame_origin(frame) == MS_ORIGIN_USER)
            lines->items[kept++] = *line;
    }
    lines->count = kept;
}

struct ms_time_shares ms_time_shares_find(const struct ms_profile *profile)
{
    struct ms_time_shares shares = {0};
    sum_lines(profile, &shares);
    sum_packages(profile, &shares);
    sum_imports(profile, &shares);
    return shares;
}

void ms_time_shares_free(struct ms_time_shares *shares)
{
    ms_vec_each(package, &shares->packages)
        free(package->name);
    ms_vec_each(package, &shares->imports)
        free(package->name);
    ms_vec_free(&shares->own_lines);
    ms_vec_free(&shares->packages);
    ms_vec_free(&shares->imports);
}
