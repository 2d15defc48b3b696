#include "memspy/memory/code_probes.h"

#include <math.h>

#include "memspy/base/clock.h"

/*
 * Of the random probes on a known frame, the share that wait for it to advance, by up to STEPS_MAX
 * writes of its position. The others wait for a place in its bytecode, which may never run. Larger
 * values favour code that runs often, and pay for more hits; smaller ones leave more windows empty
 * and reach less far.
 */
#define STEPPING_SHARE 0.6
#define STEPS_MAX 24
/*
 * In bytes of bytecode to either side of an instruction: a few statements, which from 3.11 have
 * inline caches in between. If larger, probes land on code that is not running. If smaller, they
 * miss neighbouring lines.
 */
#define REACH 64
#define REACH_WITH_CACHES 256
/*
 * How long a new line probe is safe from replacement. If shorter, it goes before it has samples. If
 * longer, better suspects wait.
 */
#define LINE_PROBE_TIME_MIN MS_SECOND

static uint64_t instruction_of(const struct ms_tracked_process *tracked,
                               const struct ms_python_frame *frame)
{
    const struct ms_layout *layout = &tracked->sampled->python.runtime.layout;
    if (ms_has(layout->frame_instruction))
        return (uint64_t)frame->position;
    uint64_t bytecode =
        ms_tracked_word(tracked, frame->code_address + layout->code_bytecode_object);
    return bytecode ? bytecode + layout->bytes_data + MS_MAX(frame->position, 0) : 0;
}

uint64_t ms_code_probes_note_stack(struct ms_tracked_process *tracked,
                                   struct ms_code_places *places)
{
    const struct ms_layout *layout = &tracked->sampled->python.runtime.layout;
    const struct ms_python_frame *innermost = NULL;
    const struct ms_python_frame *chosen = NULL;
    /* The frames near the top are likelier to move on soon. */
    double weights = 0;
    unsigned depth = 0;
    ms_vec_each(frame, &tracked->shared->copy.python.frames) {
        if (frame->is_shim)
            continue;
        double weight = 1.0 / ++depth;
        weights += weight;
        innermost = innermost ?: frame;
        chosen = ms_tracker_random(tracked->shared) * weights < weight ? frame : chosen;
    }
    if (!chosen)
        return 0;
    struct ms_code_place *place = &places->items[places->count++ % MS_CODE_PLACES];
    bool has_caches = ms_has(layout->frame_instruction);
    uint64_t instruction = instruction_of(tracked, chosen);
    uint64_t reach = has_caches ? REACH_WITH_CACHES : REACH;
    uint64_t start = has_caches ? chosen->code_address + layout->code_bytecode
                                : instruction - (uint64_t)MS_MAX(chosen->position, 0);
    place->position =
        chosen->address + (has_caches ? layout->frame_instruction : layout->frame_position);
    place->code = (struct ms_range){instruction - reach, instruction + reach};
    /* Clip the range only if the instruction is in this bytecode: a thread may run a copy of it. */
    if (instruction - start <= (has_caches ? (uint64_t)chosen->code->size : UINT32_MAX))
        place->code.start = MS_MAX(place->code.start, start);
    if (instruction - start < (uint64_t)chosen->code->size)
        place->code.end = MS_MIN(place->code.end, start + (uint64_t)chosen->code->size);
    return chosen == innermost ? instruction : instruction_of(tracked, innermost);
}

bool ms_code_probes_aim_random(struct ms_tracker_shared *shared,
                               const struct ms_code_places *places, struct ms_perf_event *event)
{
    size_t count = MS_MIN(places->count, MS_CODE_PLACES);
    if (!count)
        return false;
    const struct ms_code_place *place =
        &places->items[(size_t)(ms_tracker_random(shared) * (double)count)];
    if (ms_tracker_random(shared) < STEPPING_SHARE) {
        double random_value = ms_tracker_random(shared);
        ms_perf_event_aim(event,
                          (struct ms_breakpoint){.trigger = MS_ON_WRITE,
                                                 .address = place->position & -sizeof(uint64_t)},
                          1 + (uint64_t)(random_value * random_value * STEPS_MAX));
        return true;
    }
    uint64_t address =
        place->code.start +
        (uint64_t)(ms_tracker_random(shared) * (double)(place->code.end - place->code.start));
    ms_perf_event_aim(
        event,
        (struct ms_breakpoint){.trigger = MS_ON_ACCESS, .address = address & -sizeof(uint64_t)}, 1);
    return true;
}

static double worth_of(struct ms_sites *sites, const struct ms_alloc_source *line_probe,
                       uint64_t now)
{
    if (!line_probe->locator.instruction)
        return -1;
    return now - line_probe->set_at < LINE_PROBE_TIME_MIN
               ? INFINITY
               : ms_site_suspicion(ms_sites_get(sites, line_probe->locator.site));
}

void ms_code_probes_add_line(struct ms_alloc_sources *sources, struct ms_sites *sites,
                             struct ms_site_locator locator)
{
    struct ms_alloc_source *line_probes = ms_sources_line_probes(sources);
    struct ms_alloc_source *least = line_probes;
    uint64_t now = ms_now();
    for (struct ms_alloc_source *line_probe = line_probes;
         line_probe < line_probes + MS_LINE_PROBE_COUNT; line_probe++) {
        if (ms_site_locators_match(&line_probe->locator, &locator))
            return;
        least = worth_of(sites, line_probe, now) < worth_of(sites, least, now) ? line_probe : least;
    }
    if (locator.instruction && worth_of(sites, least, now) < INFINITY)
        *least = (struct ms_alloc_source){
            .kind = MS_SOURCE_LINE_PROBE, .locator = locator, .set_at = now};
}

void ms_code_probes_remove_line(struct ms_alloc_sources *sources, uint64_t site)
{
    struct ms_alloc_source *line_probes = ms_sources_line_probes(sources);
    for (struct ms_alloc_source *line_probe = line_probes;
         line_probe < line_probes + MS_LINE_PROBE_COUNT; line_probe++) {
        if (line_probe->locator.site == site)
            *line_probe = (struct ms_alloc_source){.kind = MS_SOURCE_LINE_PROBE};
    }
}
