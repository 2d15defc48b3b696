#include "memspy/memory/gates.h"

#include <math.h>

#include "memspy/base/clock.h"

/* Of the scouts, those that wait for a frame to go on. The others wait for a place in its code. */
#define STEPPING_SHARE 0.6
#define STEPS_MAX 24
/* That frame is mostly in the very loop that hides the rest. */
#define INNERMOST_WEIGHT 0.3
/* In bytes of bytecode to either side: a few statements, which from 3.11 have caches in between. */
#define REACH 64
#define REACH_WITH_CACHES 256
#define NEAR_PIN_SHARE 0.5
#define NEAR_PIN_NARROWING 4
#define PIN_TIME_MIN MS_SECOND

static uint64_t reach_of(const struct ms_hunt *hunt)
{
    return ms_has(hunt->sampled->python.runtime.layout.frame_instruction) ? REACH_WITH_CACHES
                                                                          : REACH;
}

static uint64_t instruction_of(const struct ms_hunt *hunt, const struct ms_python_frame *frame)
{
    const struct ms_layout *layout = &hunt->sampled->python.runtime.layout;
    if (ms_has(layout->frame_instruction))
        return (uint64_t)frame->position;
    uint64_t bytecode = ms_hunt_word(hunt, frame->code_address + layout->code_bytecode_object);
    return bytecode ? bytecode + layout->bytes_data + MS_MAX(frame->position, 0) : 0;
}

uint64_t ms_gates_note_stack(struct ms_hunt *hunt, struct ms_scout_places *places)
{
    const struct ms_layout *layout = &hunt->sampled->python.runtime.layout;
    const struct ms_python_frame *innermost = NULL;
    const struct ms_python_frame *chosen = NULL;
    /* The frames near the top are likelier to move on soon. */
    double weights = 0;
    unsigned depth = 0;
    ms_vec_each(frame, &hunt->kit->copy.python.frames) {
        if (frame->is_shim)
            continue;
        double weight = depth ? 1.0 / depth : INNERMOST_WEIGHT;
        depth++;
        weights += weight;
        innermost = innermost ?: frame;
        chosen = ms_kit_lot(hunt->kit) * weights < weight ? frame : chosen;
    }
    if (!chosen)
        return 0;
    struct ms_scout_place *place = &places->items[places->count++ % MS_SCOUT_PLACES];
    bool has_caches = ms_has(layout->frame_instruction);
    uint64_t instruction = instruction_of(hunt, chosen);
    uint64_t reach = reach_of(hunt);
    uint64_t start = has_caches ? chosen->code_address + layout->code_bytecode
                                : instruction - (uint64_t)MS_MAX(chosen->position, 0);
    place->position =
        chosen->address + (has_caches ? layout->frame_instruction : layout->frame_position);
    place->code = (struct ms_range){instruction - reach, instruction + reach};
    /* A thread may run a copy of the bytecode, elsewhere. */
    if (instruction - start <= (has_caches ? (uint64_t)chosen->code->size : UINT32_MAX))
        place->code.start = MS_MAX(place->code.start, start);
    if (instruction - start < (uint64_t)chosen->code->size)
        place->code.end = MS_MIN(place->code.end, start + (uint64_t)chosen->code->size);
    return chosen == innermost ? instruction : instruction_of(hunt, innermost);
}

/* A line that keeps one kind of block often keeps others. 0 for a lot that finds no pin. */
static uint64_t place_near_a_pin(struct ms_hunt *hunt, struct ms_streams *streams)
{
    const struct ms_stream *pins = ms_streams_pins(streams);
    size_t count = 0;
    uint64_t instruction = 0;
    for (const struct ms_stream *pin = pins; pin < pins + MS_PIN_COUNT; pin++) {
        if (pin->catches && ms_kit_lot(hunt->kit) * (double)++count < 1)
            instruction = pin->lead.instruction;
    }
    double reach = (double)reach_of(hunt) / NEAR_PIN_NARROWING;
    return instruction ? instruction + (uint64_t)(int64_t)(reach * (2 * ms_kit_lot(hunt->kit) - 1))
                       : 0;
}

bool ms_gates_aim_scout(struct ms_hunt *hunt, struct ms_streams *streams,
                        const struct ms_scout_places *places, struct ms_perf_event *event)
{
    struct ms_kit *kit = hunt->kit;
    uint64_t near_pin = ms_kit_lot(kit) < NEAR_PIN_SHARE ? place_near_a_pin(hunt, streams) : 0;
    if (near_pin) {
        ms_perf_event_aim(event, (struct ms_breakpoint){MS_ON_ACCESS, near_pin & -sizeof(uint64_t)},
                          1);
        return true;
    }
    size_t count = MS_MIN(places->count, MS_SCOUT_PLACES);
    if (!count)
        return false;
    const struct ms_scout_place *place = &places->items[(size_t)(ms_kit_lot(kit) * (double)count)];
    if (ms_kit_lot(kit) < STEPPING_SHARE) {
        double lot = ms_kit_lot(kit);
        ms_perf_event_aim(event,
                          (struct ms_breakpoint){MS_ON_WRITE, place->position & -sizeof(uint64_t)},
                          1 + (uint64_t)(lot * lot * STEPS_MAX));
        return true;
    }
    uint64_t address = place->code.start +
                       (uint64_t)(ms_kit_lot(kit) * (double)(place->code.end - place->code.start));
    ms_perf_event_aim(event, (struct ms_breakpoint){MS_ON_ACCESS, address & -sizeof(uint64_t)}, 1);
    return true;
}

static double worth_of(struct ms_sites *sites, const struct ms_stream *pin, uint64_t now)
{
    if (!pin->lead.instruction)
        return -1;
    return now - pin->pinned_at < PIN_TIME_MIN
               ? INFINITY
               : ms_site_suspicion(ms_sites_get(sites, pin->lead.site));
}

void ms_gates_pin(struct ms_streams *streams, struct ms_sites *sites, struct ms_lead lead)
{
    struct ms_stream *pins = ms_streams_pins(streams);
    struct ms_stream *least = pins;
    uint64_t now = ms_now();
    for (struct ms_stream *pin = pins; pin < pins + MS_PIN_COUNT; pin++) {
        if (ms_leads_match(&pin->lead, &lead))
            return;
        least = worth_of(sites, pin, now) < worth_of(sites, least, now) ? pin : least;
    }
    if (lead.instruction && worth_of(sites, least, now) < INFINITY)
        *least = (struct ms_stream){.kind = MS_STREAM_PIN, .lead = lead, .pinned_at = now};
}

void ms_gates_unpin(struct ms_streams *streams, uint64_t site)
{
    struct ms_stream *pins = ms_streams_pins(streams);
    for (struct ms_stream *pin = pins; pin < pins + MS_PIN_COUNT; pin++) {
        if (pin->lead.site == site)
            *pin = (struct ms_stream){.kind = MS_STREAM_PIN};
    }
}
