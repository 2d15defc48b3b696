#include "memspy/analysis/blame.h"

#include <fnmatch.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/profile/origin.h"

/* The most frames that are searched, which bounds the work for a deep recursion. */
#define DEPTH_MAX 2000

enum rank {
    RANK_OWN_FILE,
    RANK_OWN_TEXT, /* a program that was given with -c */
    RANK_LIBRARY,
    RANK_STANDARD,
    RANK_OTHER,
};

/* Libraries compile code under names such as "<string>", and installers write scripts into bin. */
static enum rank rank_of(const struct ms_frame *frame, bool is_text_program)
{
    enum ms_origin origin = ms_frame_origin(frame);
    const char *file = frame->file ?: "";
    if (origin != MS_ORIGIN_USER)
        return origin == MS_ORIGIN_LIBRARY    ? RANK_LIBRARY
               : origin == MS_ORIGIN_STANDARD ? RANK_STANDARD
                                              : RANK_OTHER;
    if (strcmp(file, "<string>") == 0 || fnmatch("<*generated *", file, 0) == 0 ||
        ms_starts_with(file, "<sqlalchemy"))
        return is_text_program ? RANK_OWN_TEXT : RANK_STANDARD;
    bool is_launcher = strcmp(frame->function, "<module>") == 0 &&
                       fnmatch("*/bin/*", file, 0) == 0 && !strchr(strrchr(file, '/'), '.');
    return is_launcher ? RANK_STANDARD : RANK_OWN_FILE;
}

size_t ms_frame_to_blame(const struct ms_frame *frames, size_t count)
{
    bool is_text = count && strcmp(frames[0].file ?: "", "<string>") == 0;
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = rank_of(&frames[i], is_text) <= rank_of(&frames[best], is_text) ? i : best;
    return best;
}

static bool is_text_program(const struct ms_profile *profile, uint32_t stack)
{
    const struct ms_stack_node *nodes = profile->stacks.nodes.items;
    const struct ms_frame *outermost = NULL;
    for (unsigned depth = 0; stack != MS_EMPTY_STACK && depth++ < DEPTH_MAX;
         stack = nodes[stack].caller) {
        const struct ms_frame *frame = &profile->frames.items[nodes[stack].frame];
        outermost = frame->kind == MS_FRAME_PYTHON ? frame : outermost;
    }
    return outermost && outermost->file && strcmp(outermost->file, "<string>") == 0;
}

uint32_t ms_line_to_blame(const struct ms_profile *profile, uint32_t stack)
{
    const struct ms_stack_node *nodes = profile->stacks.nodes.items;
    bool is_text = is_text_program(profile, stack);
    uint32_t best = nodes[stack].frame;
    enum rank best_rank = RANK_OTHER;
    for (unsigned depth = 0; stack != MS_EMPTY_STACK && best_rank && depth++ < DEPTH_MAX;
         stack = nodes[stack].caller) {
        enum rank rank = rank_of(&profile->frames.items[nodes[stack].frame], is_text);
        if (rank < best_rank) {
            best = nodes[stack].frame;
            best_rank = rank;
        }
    }
    return best;
}

/* What the frames up to one node of the tree of stacks show. */
struct credit {
    uint8_t rank;
    bool has_python;
    bool is_text_program;
    bool is_in_gc;
};

uint32_t *ms_credit_stacks(const struct ms_profile *profile)
{
    const struct ms_frame *frames = profile->frames.items;
    size_t count = profile->stacks.nodes.count;
    ms_autofree uint8_t(*ranks)[2] = ms_alloc(profile->frames.count * sizeof(*ranks));
    for (size_t i = 0; i < profile->frames.count; i++) {
        ranks[i][false] = rank_of(&frames[i], false);
        ranks[i][true] = rank_of(&frames[i], true);
    }
    uint32_t *credited = ms_alloc((count + 1) * sizeof(*credited));
    ms_autofree struct credit *credits = ms_alloc((count + 1) * sizeof(*credits));
    credits[MS_EMPTY_STACK].rank = RANK_OTHER;
    for (size_t stack = 1; stack < count; stack++) {
        struct ms_stack_node node = profile->stacks.nodes.items[stack];
        const struct ms_frame *frame = &frames[node.frame];
        struct credit credit = credits[node.caller];
        if (!credit.has_python && frame->kind == MS_FRAME_PYTHON)
            credit.is_text_program = frame->file && strcmp(frame->file, "<string>") == 0;
        credit.has_python |= frame->kind == MS_FRAME_PYTHON;
        uint8_t rank = ranks[node.frame][credit.is_text_program];
        /* A finalizer of the user's own takes its time back from the collector. */
        bool takes_over = credit.is_in_gc ? rank <= RANK_OWN_TEXT : rank <= credit.rank;
        credit.is_in_gc = ms_is_gc_frame(frame) || (credit.is_in_gc && !takes_over);
        credit.rank = takes_over ? rank : credit.rank;
        credited[stack] = takes_over || ms_is_gc_frame(frame) ? node.frame : credited[node.caller];
        credits[stack] = credit;
    }
    return credited;
}

static bool matches_any(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; text && i < count; i++) {
        if (fnmatch(patterns[i], text, 0) == 0)
            return true;
    }
    return false;
}

static bool is_allocator(const struct ms_frame *frame)
{
    /* The functions of musl's malloc have no names, so all of musl counts. */
    static const char *const modules[] = {"lib*malloc*", "ld-musl-*", "libc.so"};
    static const char *const functions[] = {"mi_*",
                                            "_mi_*",
                                            "je_*",
                                            "_rjem_*",
                                            "tc_*",
                                            "tcmalloc::*",
                                            "operator new*",
                                            "__rust_*alloc*",
                                            "malloc",
                                            "calloc",
                                            "realloc",
                                            "posix_memalign",
                                            "__libc_*alloc*",
                                            "_int_*alloc",
                                            "*PyMem_*alloc",
                                            "*PyMem_*Malloc",
                                            "*PyObject_*alloc",
                                            "*PyObject_Malloc",
                                            "pymalloc_*",
                                            "PyDataMem_*",
                                            "*MemoryPool*::*llocate*",
                                            "c10::alloc_cpu*",
                                            "c10::*Allocator::allocate*",
                                            "__mem*_*",
                                            "memcpy",
                                            "memmove",
                                            "memset"};
    return matches_any(frame->module, modules, MS_COUNT(modules)) ||
           matches_any(frame->function, functions, MS_COUNT(functions));
}

uint32_t ms_stack_without_allocator(const struct ms_profile *profile, uint32_t stack)
{
    const struct ms_stack_node *nodes = profile->stacks.nodes.items;
    uint32_t kept = stack;
    for (unsigned depth = 0; nodes[stack].caller != MS_EMPTY_STACK && depth++ < DEPTH_MAX;
         stack = nodes[stack].caller) {
        const struct ms_frame *frame = &profile->frames.items[nodes[stack].frame];
        if (frame->kind == MS_FRAME_PYTHON)
            break;
        kept = frame->kind == MS_FRAME_NATIVE && is_allocator(frame) ? nodes[stack].caller : kept;
    }
    return kept;
}

static int largest_first(const void *left, const void *right)
{
    const struct ms_line_weight *a = left;
    const struct ms_line_weight *b = right;
    return MS_COMPARE(b->weight, a->weight) ?: MS_COMPARE(a->frame, b->frame);
}

void ms_lines_sum_credited(const struct ms_profile *profile, const struct ms_tallies *tallies,
                           const uint32_t *credited, ms_lines *ret)
{
    struct ms_map by_frame = {0};
    struct ms_map heaviest = {0};
    ret->count = 0;
    ms_vec_each(tally, tallies) {
        uint32_t frame =
            credited ? credited[tally->stack] : ms_line_to_blame(profile, tally->stack);
        struct ms_map_entry *entry = ms_map_put(&by_frame, frame);
        if (!entry->number) {
            ms_vec_push(ret, (struct ms_line_weight){.frame = frame, .stack = tally->stack});
            entry->number = ret->count;
        }
        struct ms_line_weight *line = &ret->items[entry->number - 1];
        struct ms_map_entry *most = ms_map_put(&heaviest, frame);
        line->weight += tally->weight;
        if (tally->weight > most->number) {
            most->number = tally->weight;
            line->stack = tally->stack;
        }
    }
    ms_vec_sort(ret, largest_first);
    ms_map_free(&heaviest);
    ms_map_free(&by_frame);
}

void ms_lines_sum(const struct ms_profile *profile, const struct ms_tallies *tallies, ms_lines *ret)
{
    ms_lines_sum_credited(profile, tallies, NULL, ret);
}
