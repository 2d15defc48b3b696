#include "memspy/analysis/baseline.h"

#include <math.h>
#include <string.h>

#include "memspy/analysis/idle_threads.h"
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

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

const char *ms_process_role(const struct ms_profile *profile, uint32_t process)
{
    const struct ms_profiled_process *all = profile->processes.items;
    return all[process].pid == all[0].pid           ? "the main process"
           : all[process].command == all[0].command ? "its forks"
                                                    : all[process].command;
}

/* A service that was started by memspy and ended by a signal ran for an arbitrary time. */
bool ms_is_whole_run(const struct ms_profile *profile)
{
    ms_vec_each(end, &profile->timeline.ends) {
        if (profile->processes.items[end->process].pid == ms_target_pid(profile))
            return profile->recording.is_launched && end->facts.cause != MS_END_SIGNAL;
    }
    return false;
}

struct ms_baseline ms_baseline_import(struct ms_profile *profile, const struct ms_profile *base,
                                      const char *name, enum ms_comparing comparing)
{
    struct ms_baseline baseline = {.name = name,
                                   .recording = base->recording,
                                   .compares_totals =
                                       comparing == MS_COMPARE_AS_FITS
                                           ? ms_is_whole_run(profile) && ms_is_whole_run(base)
                                           : comparing == MS_COMPARE_TOTALS};
    baseline.recording.host = baseline.recording.problem = baseline.recording.refusal = NULL;
    ms_vec_each(thread, &base->threads)
        ms_vec_push(
            &baseline.threads,
            (struct ms_baseline_thread){
                .name = ms_intern(&profile->strings, thread->name ?: thread->kernel_name),
                .role = ms_intern(&profile->strings, ms_process_role(base, thread->process))});
    ms_autofree uint32_t *frames = import_frames(profile, base);
    struct ms_stack_mapping stacks = {.from = &base->stacks,
                                      .into = &profile->stacks,
                                      .map_frame = ms_frame_by_table,
                                      .context = frames};
    ms_vec_each(tally, &base->tallies)
        ms_tallies_add(&baseline.tallies,
                       (struct ms_tally){.thread = tally->thread,
                                         .stack = ms_stack_map(&stacks, tally->stack),
                                         .weight = tally->weight});
    ms_stack_mapping_free(&stacks);
    baseline.has_idle_threads = profile->recording.mode == MS_MODE_WALL &&
                                ms_remove_idle_threads(profile, base, &baseline.tallies);
    return baseline;
}

void ms_baseline_free(struct ms_baseline *baseline)
{
    ms_tallies_free(&baseline->tallies);
    ms_vec_free(&baseline->threads);
}

/* Returns the time that a weight of @recording is divided by. */
static double unit_of(const struct ms_baseline *baseline, const struct ms_recording *recording)
{
    return (double)(baseline->compares_totals ? MS_SECOND : MS_MAX(ms_observed_time(recording), 1));
}

double ms_baseline_scale(const struct ms_profile *profile, const struct ms_baseline *baseline)
{
    return unit_of(baseline, &profile->recording) / unit_of(baseline, &baseline->recording);
}

struct estimate {
    double value;
    double variance;
};

static struct estimate estimate(const struct ms_baseline *baseline,
                                const struct ms_recording *recording, uint64_t weight)
{
    double unit = unit_of(baseline, recording);
    double value = (double)weight / unit;
    return (struct estimate){.value = value,
                             .variance = value * (double)ms_mean_period(recording) / unit};
}

struct ms_change ms_change_of(const struct ms_profile *profile, const struct ms_baseline *baseline,
                              uint64_t before, uint64_t after)
{
    struct estimate earlier = estimate(baseline, &baseline->recording, before);
    struct estimate later = estimate(baseline, &profile->recording, after);
    double noise = sqrt(earlier.variance + later.variance) * NOISE_DEVIATIONS;
    return (struct ms_change){.before = earlier.value,
                              .after = later.value,
                              .is_noise = fabs(later.value - earlier.value) <= noise};
}
