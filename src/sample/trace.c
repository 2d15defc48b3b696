#include "memspy/sample/trace.h"

struct ms_trace *ms_trace_create(const struct ms_entry *entries, size_t count)
{
    struct ms_trace *trace = ms_alloc(sizeof(*trace) + count * sizeof(*entries));
    trace->references = 1;
    trace->count = count;
    for (size_t i = 0; i < count; i++) {
        trace->entries[i] = entries[i];
        if (entries[i].kind == MS_ENTRY_PYTHON)
            ms_function_share(entries[i].function);
        else if (entries[i].binary)
            ms_binary_share(entries[i].binary);
    }
    return trace;
}

struct ms_trace *ms_trace_of_places(const ms_places *places)
{
    ms_autofree struct ms_entry *entries = ms_alloc(places->count * sizeof(*entries));
    for (size_t i = 0; i < places->count; i++)
        entries[i] = (struct ms_entry){.kind = MS_ENTRY_PYTHON,
                                       .function = places->items[i].function,
                                       .place = (uint64_t)places->items[i].line};
    return ms_trace_create(entries, places->count);
}

struct ms_trace *ms_trace_share(struct ms_trace *trace)
{
    atomic_fetch_add_explicit(&trace->references, 1, memory_order_relaxed);
    return trace;
}

void ms_trace_release(struct ms_trace *trace)
{
    if (!trace || --trace->references)
        return;
    for (size_t i = 0; i < trace->count; i++) {
        if (trace->entries[i].kind == MS_ENTRY_PYTHON)
            ms_function_release(trace->entries[i].function);
        else
            ms_binary_release(trace->entries[i].binary);
    }
    if (trace->wait_context)
        ms_places_free(&trace->wait_context->places);
    free(trace->wait_context);
    free(trace);
}

void ms_sample_clear(struct ms_sample *sample)
{
    ms_thread_label_release(sample->thread);
    ms_trace_release(sample->trace);
    free(sample->problem);
}

void ms_samples_clear(ms_samples *samples)
{
    ms_vec_each(sample, samples)
        ms_sample_clear(sample);
    samples->count = 0;
}

void ms_gauges_clear(ms_gauges *gauges)
{
    ms_vec_each(gauge, gauges)
        ms_process_label_release(gauge->process);
    gauges->count = 0;
}

void ms_last_stack_set(struct ms_last_stack *last, struct ms_thread_label *thread,
                       struct ms_trace *trace, uint64_t time)
{
    struct ms_last_stack old = *last;
    *last = (struct ms_last_stack){.thread = thread ? ms_thread_label_share(thread) : NULL,
                                   .trace = trace ? ms_trace_share(trace) : NULL,
                                   .time = time};
    ms_thread_label_release(old.thread);
    ms_trace_release(old.trace);
}

void ms_process_end_clear(struct ms_process_end *end)
{
    ms_process_label_release(end->process);
    ms_thread_label_release(end->thread);
    ms_trace_release(end->trace);
    *end = (struct ms_process_end){0};
}

void ms_process_ends_clear(ms_process_ends *ends)
{
    ms_vec_each(end, ends)
        ms_process_end_clear(end);
    ends->count = 0;
}
