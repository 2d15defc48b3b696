#include "memspy/record/recorder.h"

#include <inttypes.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/python/plumbing.h"

/*
 * A target can compile new code for ever. Past these, a profile takes on no new frames or stacks.
 */
#define NAMED_MAX 100000
#define NODES_MAX 1000000
#define STRING_BYTES_MAX ((size_t)32 << 20)
/* Past this many, a profile no longer keeps new threads, or new processes, apart. */
#define THREADS_MAX 100000

static const struct ms_frame truncated = {.kind = MS_FRAME_TRUNCATED, .function = "[truncated]"};

static struct ms_symbolizer *symbolizer_of(struct ms_recorder *recorder)
{
    if (!recorder->symbolizer)
        recorder->symbolizer = ms_symbolizer_create(recorder->debuginfod);
    return recorder->symbolizer;
}

static void add_frame(struct ms_recorder *recorder, struct ms_frame frame)
{
    uint32_t id = ms_profile_frame(recorder->profile, frame);
    ms_vec_push(&recorder->runs, id);
}

/*
 * A nameless function of a stripped interpreter may be real work, unless its place says otherwise.
 */
static bool is_hidden(const struct ms_recorder *recorder, unsigned roles,
                      const struct ms_frame *frame)
{
    if (recorder->shows_plumbing)
        return false;
    if (!(roles & MS_ROLE_INTERPRETER))
        return frame->function && ms_is_cython_plumbing(frame->function);
    return frame->function ? ms_is_plumbing(frame->function, frame->file, frame->inlined)
                           : roles & MS_ROLE_LEADS_TO_PYTHON;
}

/*
 * Plumbing on the way into Python has nothing else inlined in it, which spares reading its DWARF.
 */
static bool is_plumbing_into_python(struct ms_recorder *recorder, const struct ms_entry *entry)
{
    if (recorder->shows_plumbing || !(entry->roles & MS_ROLE_INTERPRETER) ||
        !(entry->roles & MS_ROLE_LEADS_TO_PYTHON))
        return false;
    ms_locations locations = {0};
    ms_symbolize(symbolizer_of(recorder), entry->binary, entry->place, false, &locations);
    bool hidden = is_hidden(recorder, entry->roles,
                            &(struct ms_frame){.function = locations.items[0].function});
    ms_locations_free(&locations);
    return hidden;
}

static bool is_hidden_by_role(const struct ms_recorder *recorder, const struct ms_entry *entry)
{
    return !recorder->shows_plumbing && entry->roles & (MS_ROLE_EVALUATOR | MS_ROLE_TRAMPOLINE);
}

static void name_native(struct ms_recorder *recorder, const struct ms_entry *entry)
{
    if (is_hidden_by_role(recorder, entry))
        return;
    if (!entry->binary) {
        add_frame(recorder, (struct ms_frame){
                                .kind = MS_FRAME_NATIVE,
                                .function = entry->roles & MS_ROLE_TRAMPOLINE ? "[perf trampoline]"
                                                                              : "[generated code]",
                                .module = "[anonymous]",
                                .guessed = entry->roles & MS_ROLE_GUESSED,
                            });
        return;
    }

    if (is_plumbing_into_python(recorder, entry))
        return;
    ms_locations locations = {0};
    ms_symbolize(symbolizer_of(recorder), entry->binary, entry->place,
                 !(entry->roles & MS_ROLE_NO_POSITION), &locations);
    const char *module = ms_basename(entry->binary->path);
    ms_autofree char *by_address = ms_format("%s+0x%" PRIx64, module, entry->place);
    ms_vec_each(location, &locations) {
        struct ms_frame frame = {
            .kind = MS_FRAME_NATIVE,
            .inlined = location != locations.items,
            .guessed = entry->roles & MS_ROLE_GUESSED,
            .line = location->line,
            .function = location->function,
            .file = location->file,
            .module = module,
        };
        if (is_hidden(recorder, entry->roles, &frame))
            continue;
        frame.function = frame.function ?: by_address;
        add_frame(recorder, frame);
        if (location->is_wrapper && !recorder->shows_plumbing)
            ms_map_put(&recorder->wrappers, *ms_vec_last(&recorder->runs));
    }
    ms_locations_free(&locations);
}

static void name_python(struct ms_recorder *recorder, const struct ms_entry *entry)
{
    struct ms_frame frame = {.kind = MS_FRAME_PYTHON,
                             .line = (int)entry->place,
                             .function = entry->function->name,
                             .file = entry->function->file};
    ms_autofree char *source =
        recorder->keeps_source
            ? ms_sources_line(&recorder->sources, frame.file, frame.line, &frame.source_changed)
            : NULL;
    frame.source = source;
    add_frame(recorder, frame);
}

static void name_entry(struct ms_recorder *recorder, const struct ms_entry *entry)
{
    switch (entry->kind) {
    case MS_ENTRY_PYTHON:
        name_python(recorder, entry);
        break;
    case MS_ENTRY_NATIVE:
        name_native(recorder, entry);
        break;
    case MS_ENTRY_GAP:
        add_frame(recorder, (struct ms_frame){.kind = MS_FRAME_GAP, .function = "[unwind gap]"});
        break;
    case MS_ENTRY_TRUNCATED:
        add_frame(recorder, truncated);
        break;
    }
}

static bool is_full(const struct ms_recorder *recorder)
{
    const struct ms_profile *profile = recorder->profile;
    return recorder->named.count >= NAMED_MAX || profile->stacks.nodes.count >= NODES_MAX ||
           profile->strings.bytes >= STRING_BYTES_MAX;
}

static uint64_t key_of(const struct ms_entry *entry)
{
    uint64_t owner = entry->kind == MS_ENTRY_PYTHON ? entry->function->key
                     : entry->binary                ? entry->binary->key
                                                    : 0;
    return ms_hash_pair(owner, entry->place << 12 | entry->roles << 2 | entry->kind);
}

void ms_recorder_prepare(struct ms_recorder *recorder, const struct ms_trace *trace,
                         struct ms_map *seen)
{
    for (const struct ms_entry *entry = trace->entries; entry < trace->entries + trace->count;
         entry++) {
        if (entry->kind == MS_ENTRY_NATIVE && entry->binary &&
            !(entry->roles & MS_ROLE_NO_POSITION) && !is_hidden_by_role(recorder, entry) &&
            !ms_map_put(seen, key_of(entry))->number++ && !is_plumbing_into_python(recorder, entry))
            ms_symbolizer_prepare(symbolizer_of(recorder), entry->binary, entry->place);
    }
}

/*
 * The number of frames that @entry is shown as, followed by those frames. NULL if there is no room.
 */
static const uint32_t *frames_of(struct ms_recorder *recorder, const struct ms_entry *entry,
                                 bool full)
{
    uint64_t key = key_of(entry);
    const struct ms_map_entry *known = ms_map_find(&recorder->named, key);
    if (known || full)
        return known ? &recorder->runs.items[known->number] : NULL;

    size_t start = recorder->runs.count;
    ms_vec_push(&recorder->runs, 0);
    name_entry(recorder, entry);
    recorder->runs.items[start] = (uint32_t)(recorder->runs.count - start - 1);
    ms_map_put(&recorder->named, key)->number = start;
    return &recorder->runs.items[start];
}

/* @stack, without its top if that only wraps @frame. */
static uint32_t unwrap(const struct ms_recorder *recorder, uint32_t stack, uint32_t frame)
{
    const struct ms_profile *profile = recorder->profile;
    if (!recorder->wrappers.count || stack == MS_EMPTY_STACK)
        return stack;
    struct ms_stack_node top = profile->stacks.nodes.items[stack];
    bool wraps = ms_map_find(&recorder->wrappers, top.frame) &&
                 profile->frames.items[top.frame].function == profile->frames.items[frame].function;
    return wraps ? top.caller : stack;
}

/* False, with as much added as is known already, if there is no room. */
static bool extend(struct ms_recorder *recorder, uint32_t *stack, const struct ms_entry *entry,
                   bool full)
{
    struct ms_stack_tree *tree = &recorder->profile->stacks;
    const uint32_t *run = frames_of(recorder, entry, full);
    for (uint32_t i = 1; run && i <= run[0]; i++) {
        uint32_t caller = unwrap(recorder, *stack, run[i]);
        if (full && !ms_stack_exists(tree, caller, run[i]))
            return false;
        *stack = ms_stack_push(tree, caller, run[i]);
    }
    return run != NULL;
}

uint32_t ms_recorder_stack(struct ms_recorder *recorder, struct ms_trace *trace)
{
    struct ms_profile *profile = recorder->profile;
    if (trace->memo != MS_EMPTY_STACK && trace->memo_era == recorder->era)
        return trace->memo;
    trace->memo = MS_EMPTY_STACK;
    trace->memo_era = recorder->era;
    bool full = is_full(recorder);
    for (size_t i = 0; i < trace->count; i++) {
        if (!extend(recorder, &trace->memo, &trace->entries[i], full)) {
            profile->recording.overflowed = true;
            return trace->memo = ms_stack_push(&profile->stacks, trace->memo,
                                               ms_profile_frame(profile, truncated));
        }
    }
    return trace->memo;
}

uint32_t ms_recorder_process(struct ms_recorder *recorder, const struct ms_process_label *label)
{
    struct ms_profile *profile = recorder->profile;
    if (profile->processes.count >= THREADS_MAX &&
        !ms_map_find(&profile->processes_by_serial, label->serial)) {
        profile->recording.overflowed = true;
        return ms_profile_process(profile, (struct ms_profiled_process){
                                               .command = "other processes", .python_version = ""});
    }
    return ms_profile_process(
        recorder->profile, (struct ms_profiled_process){.serial = label->serial,
                                                        .pid = label->pid,
                                                        .inner_pid = label->inner_pid,
                                                        .parent = label->parent,
                                                        .free_threaded = label->free_threaded,
                                                        .command = label->command,
                                                        .python_version = label->python_version});
}

uint32_t ms_recorder_thread(struct ms_recorder *recorder, const struct ms_thread_label *label)
{
    struct ms_profile *profile = recorder->profile;
    uint32_t process = ms_recorder_process(recorder, label->process);
    if (profile->threads.count >= THREADS_MAX &&
        !ms_map_find(&profile->threads_by_serial, label->serial)) {
        profile->recording.overflowed = true;
        return ms_profile_thread(
            profile, (struct ms_thread){.serial = profile->processes.items[process].serial,
                                        .process = process,
                                        .kernel_name = "other threads"});
    }
    return ms_profile_thread(profile, (struct ms_thread){.serial = label->serial,
                                                         .process = process,
                                                         .tid = label->tid,
                                                         .inner_tid = label->inner_tid,
                                                         .name = label->name,
                                                         .kernel_name = label->kernel_name,
                                                         .kernel_state = label->kernel_state});
}

static void use_sources_of(struct ms_recorder *recorder, const struct ms_process_label *process)
{
    recorder->sources.root = process->root;
    recorder->sources.process_started = process->started;
}

/*
 * Returns @stack with the collector's marker after the line that set it off: the innermost Python
 * one, unless that is in a finalizer, which the collector has called.
 */
static uint32_t add_gc_frame(struct ms_recorder *recorder, uint32_t stack)
{
    struct ms_profile *profile = recorder->profile;
    struct ms_frame marker = {.kind = MS_FRAME_TRUNCATED, .function = MS_GC_FRAME_NAME};
    ms_ids frames = {0};
    ms_stack_frames(&profile->stacks, stack, &frames);
    size_t before = frames.count;
    for (size_t i = 0; i < frames.count; i++) {
        const struct ms_frame *frame = &profile->frames.items[frames.items[i]];
        if (frame->kind == MS_FRAME_PYTHON && ms_ends_with(frame->function, "__del__"))
            break;
        before = frame->kind == MS_FRAME_PYTHON ? i + 1 : before;
    }
    for (size_t i = before; i < frames.count; i++)
        stack = profile->stacks.nodes.items[stack].caller;
    stack = ms_stack_push(&profile->stacks, stack, ms_profile_frame(profile, marker));
    for (size_t i = before; i < frames.count && !is_full(recorder); i++)
        stack = ms_stack_push(&profile->stacks, stack, frames.items[i]);
    ms_vec_free(&frames);
    return stack;
}

bool ms_recorder_sample(struct ms_recorder *recorder, const struct ms_sample *sample,
                        struct ms_timed_sample *ret)
{
    use_sources_of(recorder, sample->thread->process);
    *ret = (struct ms_timed_sample){
        .date = sample->time + recorder->date_of_time_zero,
        .weight = sample->weight,
        .stack = ms_recorder_stack(recorder, sample->trace),
        .thread = ms_recorder_thread(recorder, sample->thread),
        .state = sample->state & ~(MS_STATE_APPROXIMATE | MS_STATES_OF_SLEEPS),
        /* Rounded as in a capture, so that what is served agrees with what is stored. */
        .cpu_time = (sample->cpu_time + MS_MICROSECOND / 2) / MS_MICROSECOND * MS_MICROSECOND,
    };
    if (ret->stack != MS_EMPTY_STACK && sample->state & MS_STATE_IN_GC)
        ret->stack = add_gc_frame(recorder, ret->stack);
    return ret->stack != MS_EMPTY_STACK;
}

struct ms_resident_size ms_recorder_size(struct ms_recorder *recorder, const struct ms_gauge *gauge)
{
    return (struct ms_resident_size){.date = gauge->time + recorder->date_of_time_zero,
                                     .bytes = gauge->resident,
                                     .details = gauge->details,
                                     .process = ms_recorder_process(recorder, gauge->process)};
}

struct ms_page_change ms_recorder_page_change(struct ms_recorder *recorder,
                                              const struct ms_page_event *event)
{
    use_sources_of(recorder, event->thread->process);
    return (struct ms_page_change){.date = event->time + recorder->date_of_time_zero,
                                   .since = event->since + recorder->date_of_time_zero,
                                   .bytes = event->bytes,
                                   .stack = ms_recorder_stack(recorder, event->trace)
                                                ?: ms_profile_unknown_stack(recorder->profile),
                                   .thread = ms_recorder_thread(recorder, event->thread),
                                   .kind = event->kind};
}

struct ms_end ms_recorder_end(struct ms_recorder *recorder, const struct ms_process_end *end)
{
    use_sources_of(recorder, end->process);
    return (struct ms_end){.date = end->time + recorder->date_of_time_zero,
                           .process = ms_recorder_process(recorder, end->process),
                           .stack = end->trace ? ms_recorder_stack(recorder, end->trace)
                                               : MS_EMPTY_STACK,
                           .facts = end->facts};
}

uint32_t ms_recorder_record_stack(struct ms_recorder *recorder,
                                  const struct ms_alloc_record *record)
{
    if (!record || !record->trace)
        return MS_EMPTY_STACK;
    use_sources_of(recorder, record->thread->process);
    return ms_recorder_stack(recorder, record->trace);
}

bool ms_recorder_block(struct ms_recorder *recorder, const struct ms_block_change_event *event,
                       struct ms_block_event *ret)
{
    const struct ms_alloc_record *record = event->record;
    if (!record->trace)
        return false;
    *ret = (struct ms_block_event){
        .date = record->time + recorder->date_of_time_zero,
        .stack = ms_recorder_record_stack(recorder, record)
                     ?: ms_profile_unknown_stack(recorder->profile),
        .thread = ms_recorder_thread(recorder, record->thread),
        .facts = event->facts,
    };
    return true;
}

struct ms_level_reading ms_recorder_level_reading(struct ms_recorder *recorder,
                                                  const struct ms_stats_sample *sample)
{
    struct ms_strings *strings = &recorder->profile->strings;
    return (struct ms_level_reading){
        .date = sample->time + recorder->date_of_time_zero,
        .process = ms_recorder_process(recorder, sample->process),
        .blind_spots = sample->blind_spots,
        .is_musl = sample->is_musl,
        .repeated_file = is_full(recorder) ? NULL : ms_intern(strings, sample->repeated_file),
        .other_malloc = ms_intern(strings, sample->other_malloc),
        .levels = sample->levels,
    };
}

void ms_recorder_forget(struct ms_recorder *recorder)
{
    ms_sources_free(&recorder->sources);
    ms_map_free(&recorder->named);
    ms_map_free(&recorder->wrappers);
    ms_vec_free(&recorder->runs);
    recorder->era++;
}

void ms_recorder_free(struct ms_recorder *recorder)
{
    ms_recorder_forget(recorder);
    ms_symbolizer_destroy(ms_steal(recorder->symbolizer));
}
