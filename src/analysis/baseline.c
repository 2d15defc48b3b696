#include "memspy/analysis/baseline.h"

#include <math.h>
#include <string.h>

#include "memspy/base/alloc.h"

/*
 * In standard deviations: a smaller difference is noise. Among dozens of functions, some would pass
 * a limit of 2 by chance. The HTML report's script has this value too.
 */
#define NOISE_DEVIATIONS 3

/*
 * Maps each trailing part of some paths to the only path that ends with it, or to NULL for several.
 */
typedef struct ms_map endings;

static const char *next_ending(const char *ending)
{
    const char *slash = strchr(ending, '/');
    return slash ? slash + 1 : NULL;
}

static uint64_t key_of(const char *ending)
{
    return ms_hash_bytes(ending, strlen(ending));
}

static void list_files(const struct ms_profile *profile, struct ms_map *ret)
{
    ms_vec_each(frame, &profile->frames) {
        if (frame->file)
            ms_map_put(ret, key_of(frame->file))->pointer = (void *)frame->file;
    }
}

/* Adds the endings of the files that are not among @others: only those can have moved. */
static void list_endings(const struct ms_map *files, const struct ms_map *others, endings *ret)
{
    ms_map_each(file, files) {
        const char *ending = ms_map_find(others, file->key) ? NULL : file->pointer;
        for (; ending; ending = next_ending(ending)) {
            bool taken = ms_map_find(ret, key_of(ending));
            ms_map_put(ret, key_of(ending))->pointer = taken ? NULL : file->pointer;
        }
    }
}

/*
 * Returns the new file that shares the longest ending with @file, if no third file has that ending
 * too; otherwise @file.
 */
static const char *moved_to(const char *file, const endings *old, const endings *new)
{
    for (const char *ending = file; ending; ending = next_ending(ending)) {
        if (ms_map_get(old, key_of(ending)) != file)
            break;
        if (ms_map_find(new, key_of(ending)))
            return ms_map_get(new, key_of(ending)) ?: file;
    }
    return file;
}

/* Returns, for each frame of @base, its index in @profile. The caller frees the result. */
static uint32_t *import_frames(struct ms_profile *profile, const struct ms_profile *base)
{
    struct ms_map old_files = {0};
    struct ms_map new_files = {0};
    endings old = {0};
    endings new = {0};
    list_files(base, &old_files);
    list_files(profile, &new_files);
    list_endings(&old_files, &new_files, &old);
    list_endings(&new_files, &old_files, &new);

    uint32_t *frames = ms_alloc(base->frames.count * sizeof(*frames));
    for (size_t i = 0; i < base->frames.count; i++) {
        struct ms_frame frame = base->frames.items[i];
        frame.file = frame.file ? moved_to(frame.file, &old, &new) : NULL;
        frames[i] = ms_profile_frame(profile, frame);
    }
    ms_map_free(&old_files);
    ms_map_free(&new_files);
    ms_map_free(&old);
    ms_map_free(&new);
    return frames;
}

struct ms_baseline ms_baseline_import(struct ms_profile *profile, const struct ms_profile *base,
                                      const char *name)
{
    struct ms_baseline baseline = {.name = name, .recording = base->recording};
    baseline.recording.host = baseline.recording.problem = baseline.recording.refusal = NULL;
    ms_autofree uint32_t *frames = import_frames(profile, base);
    struct ms_stack_mapping stacks = {.from = &base->stacks,
                                      .into = &profile->stacks,
                                      .map_frame = ms_frame_by_table,
                                      .context = frames};
    ms_vec_each(tally, &base->tallies)
        ms_tallies_add(&baseline.tallies,
                       (struct ms_tally){.thread = MS_ANY_THREAD,
                                         .stack = ms_stack_map(&stacks, tally->stack),
                                         .weight = tally->weight});
    ms_stack_mapping_free(&stacks);
    return baseline;
}

struct estimate {
    double rate;
    double variance;
};

static struct estimate estimate(const struct ms_recording *recording, uint64_t weight)
{
    double time = (double)MS_MAX(ms_observed_time(recording), 1);
    double rate = (double)weight / time;
    return (struct estimate){.rate = rate,
                             .variance = rate * (double)ms_mean_period(recording) / time};
}

struct ms_change ms_change_of(const struct ms_profile *profile, const struct ms_baseline *baseline,
                              uint64_t before, uint64_t after)
{
    struct estimate old = estimate(&baseline->recording, before);
    struct estimate new = estimate(&profile->recording, after);
    return (struct ms_change){.before = old.rate,
                              .after = new.rate,
                              .is_noise = fabs(new.rate - old.rate) <=
                                          NOISE_DEVIATIONS *sqrt(old.variance + new.variance)};
}
