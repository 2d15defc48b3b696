#include "memspy/profile/recorder.h"

#include <inttypes.h>

#include "memspy/base/text.h"
#include "memspy/python/plumbing.h"

#define NAMED_MAX (1 << 18)

static void add_frame(struct ms_recorder *recorder, struct ms_frame frame)
{
    uint32_t id = ms_profile_frame(recorder->profile, frame);
    ms_vec_push(&recorder->runs, id);
}

/* A nameless function of a stripped interpreter may be real work, unless its place says otherwise.
 */
static bool is_hidden(const struct ms_recorder *recorder, unsigned roles,
                      const struct ms_frame *frame)
{
    if (recorder->shows_plumbing || !(roles & MS_ROLE_INTERPRETER))
        return false;
    return frame->function ? ms_is_plumbing(frame->function, frame->file, frame->inlined)
                           : roles & MS_ROLE_LEADS_TO_PYTHON;
}

static void name_native(struct ms_recorder *recorder, const struct ms_entry *entry)
{
    if (!recorder->shows_plumbing && entry->roles & (MS_ROLE_EVALUATOR | MS_ROLE_TRAMPOLINE))
        return;
    if (!entry->binary) {
        add_frame(recorder, (struct ms_frame){
                                .kind = MS_FRAME_NATIVE,
                                .function = entry->roles & MS_ROLE_TRAMPOLINE ? "[perf trampoline]"
                                                                              : "[generated code]",
                                .module = "[anonymous]",
                            });
        return;
    }

    if (!recorder->symbolizer)
        recorder->symbolizer = ms_symbolizer_create();
    ms_locations locations = {0};
    ms_symbolize(recorder->symbolizer, entry->binary, entry->place,
                 !(entry->roles & MS_ROLE_NO_POSITION), &locations);
    const char *module = ms_basename(entry->binary->path);
    ms_autofree char *by_address = ms_format("%s+0x%" PRIx64, module, entry->place);
    ms_vec_each(location, &locations) {
        struct ms_frame frame = {
            .kind = MS_FRAME_NATIVE,
            .inlined = location != locations.items,
            .line = location->line,
            .function = location->function,
            .file = location->file,
            .module = module,
        };
        if (is_hidden(recorder, entry->roles, &frame))
            continue;
        frame.function = frame.function ?: by_address;
        add_frame(recorder, frame);
    }
    ms_locations_free(&locations);
}

static void name_entry(struct ms_recorder *recorder, const struct ms_entry *entry)
{
    switch (entry->kind) {
    case MS_ENTRY_PYTHON:
        add_frame(recorder, (struct ms_frame){.kind = MS_FRAME_PYTHON,
                                              .line = (int)entry->place,
                                              .function = entry->function->name,
                                              .file = entry->function->file});
        break;
    case MS_ENTRY_NATIVE:
        name_native(recorder, entry);
        break;
    case MS_ENTRY_GAP:
        add_frame(recorder, (struct ms_frame){.kind = MS_FRAME_GAP, .function = "[unwind gap]"});
        break;
    case MS_ENTRY_TRUNCATED:
        add_frame(recorder,
                  (struct ms_frame){.kind = MS_FRAME_TRUNCATED, .function = "[truncated]"});
        break;
    }
}

/* The number of frames that @entry is shown as, followed by those frames. */
static const uint32_t *frames_of(struct ms_recorder *recorder, const struct ms_entry *entry)
{
    uint64_t owner = entry->kind == MS_ENTRY_PYTHON ? entry->function->key
                     : entry->binary                ? entry->binary->key
                                                    : 0;
    uint64_t key = ms_hash_pair(owner, entry->place << 12 | entry->roles << 2 | entry->kind);
    const struct ms_map_entry *known = ms_map_find(&recorder->named, key);
    if (known)
        return &recorder->runs.items[known->number];

    if (recorder->named.count >= NAMED_MAX) {
        ms_map_clear(&recorder->named);
        recorder->runs.count = 0;
    }
    size_t start = recorder->runs.count;
    ms_vec_push(&recorder->runs, 0);
    name_entry(recorder, entry);
    recorder->runs.items[start] = (uint32_t)(recorder->runs.count - start - 1);
    ms_map_put(&recorder->named, key)->number = start;
    return &recorder->runs.items[start];
}

uint32_t ms_recorder_stack(struct ms_recorder *recorder, struct ms_trace *trace)
{
    if (trace->memo != MS_EMPTY_STACK)
        return trace->memo;
    uint32_t stack = MS_EMPTY_STACK;
    for (size_t i = 0; i < trace->count; i++) {
        const uint32_t *run = frames_of(recorder, &trace->entries[i]);
        for (uint32_t j = 1; j <= run[0]; j++)
            stack = ms_stack_push(&recorder->profile->stacks, stack, run[j]);
    }
    return trace->memo = stack;
}

uint32_t ms_recorder_thread(struct ms_recorder *recorder, const struct ms_thread_label *label)
{
    return ms_profile_thread(recorder->profile, label->serial,
                             (struct ms_thread){.pid = label->pid,
                                                .tid = label->tid,
                                                .inner_tid = label->inner_tid,
                                                .name = label->name,
                                                .kernel_name = label->kernel_name});
}

void ms_recorder_add(struct ms_recorder *recorder, const struct ms_sample *sample)
{
    uint32_t stack = ms_recorder_stack(recorder, sample->trace);
    uint32_t thread =
        recorder->by_thread ? ms_recorder_thread(recorder, sample->thread) : MS_ANY_THREAD;
    if (stack != MS_EMPTY_STACK)
        ms_profile_add(recorder->profile, (struct ms_tally){thread, stack, sample->weight});
}

void ms_recorder_free(struct ms_recorder *recorder)
{
    ms_symbolizer_destroy(ms_steal(recorder->symbolizer));
    ms_map_free(&recorder->named);
    ms_vec_free(&recorder->runs);
}
