#include "memspy/profile/overlap.h"

/* Whether @a is more likely the original than @b. A cut may lack threads or frames. */
static bool is_preferred(const struct ms_folder_capture *a, const struct ms_folder_capture *b)
{
    uint64_t a_length = a->outline.end - a->outline.start;
    uint64_t b_length = b->outline.end - b->outline.start;
    int order = MS_COMPARE(a->is_in_ring, b->is_in_ring)
                    ?: MS_COMPARE(b->outline.is_written_at_once, a->outline.is_written_at_once)
                    ?: MS_COMPARE(a_length, b_length)
                    ?: MS_COMPARE(a->size, b->size) ?: MS_COMPARE(b, a);
    return order > 0;
}

static bool repeats(const struct ms_folder_capture *capture, const struct ms_folder_capture *other)
{
    /* A ring's own captures overlap only if the clock was set back, and then repeat nothing. */
    if (capture->is_in_ring || other->outline.start >= capture->outline.end ||
        other->outline.end <= capture->outline.start)
        return false;
    /* A cut that spans restarts of the daemon has the id of the first recording alone. */
    bool is_cut_of_ring = other->is_in_ring && capture->outline.is_written_at_once;
    return is_cut_of_ring ||
           (other->outline.id == capture->outline.id && is_preferred(other, capture));
}

bool ms_add_unique_parts(const struct ms_folder_capture *captures, size_t count, size_t index,
                         ms_capture_parts *ret)
{
    const struct ms_capture_outline *own = &captures[index].outline;
    MS_VEC(struct ms_capture_outline) repeated = {0};
    for (size_t i = 0; i < count; i++) {
        if (repeats(&captures[index], &captures[i]))
            ms_vec_push(&repeated, captures[i].outline);
    }
    ms_vec_sort(&repeated, ms_compare_keys);

    struct ms_capture_part part = {.start = own->start, .to = MS_NEVER, .capture = index};
    ms_vec_each(other, &repeated) {
        if (other->start > part.start) {
            ms_vec_push(ret, part);
            ms_vec_last(ret)->to = other->start;
        }
        part.start = part.from = MS_MAX(part.start, other->end);
    }
    bool is_whole = !repeated.count;
    if (is_whole || part.start < own->end)
        ms_vec_push(ret, part);
    ms_vec_free(&repeated);
    return is_whole;
}
