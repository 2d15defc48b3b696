#include "memspy/report/pprof_fit.h"

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

/* The most bytes that pprof.c writes for each of these, apart from a sample's location ids. */
#define SAMPLE_BYTES 38
#define LOCATION_BYTES 30
#define FUNCTION_BYTES 14
#define STRING_BYTES 4
/* Room for the types, the dates, the mapping and the marker frame. */
#define HEADER_BYTES 512
/* Escaping makes at most this many bytes of one. */
#define ESCAPED_BYTES 4
/* Location ids below this take two bytes. No file within the limits has ids of more than three. */
#define SHORT_IDS 16384

/* A node of the stack tree. */
struct call {
    double importance; /* with that of its callees */
    uint32_t depth;
    uint32_t own_rows;
    uint32_t cut_rows; /* under those of its callees that are not kept */
    bool is_kept;
};

struct fitter {
    const struct ms_pprof_contents *contents;
    struct ms_pprof_limits limits;
    struct call *calls;
    struct ms_pprof_limits used;
    /* What the file has already. Frames are keyed by index, and the rest by their strings. */
    struct ms_map frames;
    struct ms_map functions;
    struct ms_map strings;
};

static void sum_calls(struct fitter *fitter, size_t count)
{
    const struct ms_stack_node *nodes = fitter->contents->profile->stacks.nodes.items;
    struct call *calls = fitter->calls;
    ms_vec_each(row, &fitter->contents->rows) {
        calls[row->stack].importance += row->importance;
        calls[row->stack].own_rows++;
    }
    for (size_t i = 1; i < count; i++)
        calls[i].depth = calls[nodes[i].caller].depth + 1;
    for (size_t i = count - 1; i > 0; i--) {
        calls[nodes[i].caller].importance += calls[i].importance;
        calls[nodes[i].caller].cut_rows += calls[i].own_rows + calls[i].cut_rows;
    }
}

/* Returns the most samples that end at @call or in a marker under it, and their bytes. */
static struct ms_pprof_limits samples_at(const struct fitter *fitter, struct call call)
{
    size_t id_bytes = fitter->contents->profile->frames.count + 1 < SHORT_IDS ? 2 : 3;
    size_t markers = MS_MIN(call.cut_rows, fitter->contents->label_count);
    size_t samples = call.own_rows + markers;
    return (struct ms_pprof_limits){.samples = samples,
                                    .bytes = samples * (SAMPLE_BYTES + call.depth * id_bytes) +
                                             markers * id_bytes};
}

static size_t new_string_bytes(const struct fitter *fitter, const char *text)
{
    if (!text || ms_map_find(&fitter->strings, (uintptr_t)text))
        return 0;
    ms_autofree char *escaped = ms_escape(text, "");
    return STRING_BYTES + strlen(escaped);
}

/* Adds the frame at @index to the file if it takes at most @room more bytes. */
static bool add_frame(struct fitter *fitter, uint32_t index, size_t room)
{
    if (ms_map_find(&fitter->frames, index))
        return true;
    const struct ms_frame *frame = &fitter->contents->profile->frames.items[index];
    const char *file = frame->file ?: frame->module;
    uint64_t function = ms_hash_pair((uintptr_t)frame->function, (uintptr_t)file);
    size_t bytes = LOCATION_BYTES + new_string_bytes(fitter, frame->function) +
                   new_string_bytes(fitter, file) +
                   (ms_map_find(&fitter->functions, function) ? 0 : FUNCTION_BYTES);
    if (bytes > room)
        return false;
    fitter->used.bytes += bytes;
    ms_map_put(&fitter->frames, index);
    ms_map_put(&fitter->functions, function);
    ms_map_put(&fitter->strings, (uintptr_t)frame->function);
    ms_map_put(&fitter->strings, (uintptr_t)file);
    return true;
}

/* Moves the rows under the node at @index from its caller's marker to itself, if that fits. */
static void keep_if_it_fits(struct fitter *fitter, uint32_t index)
{
    struct ms_stack_node node = fitter->contents->profile->stacks.nodes.items[index];
    struct call *call = &fitter->calls[index];
    struct call caller = fitter->calls[node.caller];
    if (!caller.is_kept)
        return;
    struct ms_pprof_limits before = samples_at(fitter, caller);
    caller.cut_rows -= call->own_rows + call->cut_rows;
    struct ms_pprof_limits after = samples_at(fitter, caller);
    struct ms_pprof_limits own = samples_at(fitter, *call);
    size_t samples = fitter->used.samples + after.samples + own.samples - before.samples;
    size_t more_bytes = after.bytes + own.bytes - before.bytes;
    size_t bytes = fitter->used.bytes + more_bytes;
    if (samples > fitter->limits.samples || bytes > fitter->limits.bytes ||
        !add_frame(fitter, node.frame, fitter->limits.bytes - bytes))
        return;
    fitter->used.samples = samples;
    fitter->used.bytes += more_bytes;
    fitter->calls[node.caller] = caller;
    call->is_kept = true;
}

/* A caller is as important as its callee at least, and has a lower index, so it sorts first. */
static int most_important_first(const void *left, const void *right)
{
    const struct ms_pprof_row *a = left;
    const struct ms_pprof_row *b = right;
    return MS_COMPARE(b->importance, a->importance) ?: MS_COMPARE(a->stack, b->stack);
}

void ms_pprof_fit(const struct ms_pprof_contents *contents, struct ms_pprof_limits limits,
                  ms_ids *ret)
{
    const struct ms_stack_tree *tree = &contents->profile->stacks;
    size_t count = MS_MAX(tree->nodes.count, 1);
    ms_autofree struct call *calls = ms_alloc(count * sizeof(*calls));
    struct fitter fitter = {.contents = contents, .limits = limits, .calls = calls};
    sum_calls(&fitter, count);
    calls[MS_EMPTY_STACK].is_kept = true;
    fitter.used = samples_at(&fitter, calls[MS_EMPTY_STACK]);
    fitter.used.bytes +=
        HEADER_BYTES + contents->label_count * (STRING_BYTES + ESCAPED_BYTES * MS_PPROF_LABEL_MAX);

    MS_VEC(struct ms_pprof_row) order = {0};
    for (uint32_t i = 1; i < count; i++) {
        if (calls[i].own_rows || calls[i].cut_rows)
            ms_vec_push(&order, (struct ms_pprof_row){i, calls[i].importance});
    }
    ms_vec_sort(&order, most_important_first);
    ms_vec_each(next, &order)
        keep_if_it_fits(&fitter, next->stack);

    ret->count = 0;
    ms_vec_lengthen(ret, count);
    for (uint32_t i = 1; i < count; i++)
        ret->items[i] = calls[i].is_kept ? i : ret->items[tree->nodes.items[i].caller];
    ms_vec_free(&order);
    ms_map_free(&fitter.frames);
    ms_map_free(&fitter.functions);
    ms_map_free(&fitter.strings);
}
