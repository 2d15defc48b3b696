#include "memspy/memory/pending_alloc.h"

#include "memspy/alloc/malloc_heap.h"
#include "memspy/base/clock.h"
#include "memspy/memory/alloc_record.h"
#include "memspy/memory/calls.h"
#include "memspy/memory/code_probes.h"
#include "memspy/memory/free_watch.h"
#include "memspy/memory/objects.h"

/* In bytes: glibc's default M_MMAP_THRESHOLD. malloc maps no smaller block, unless told to. */
#define MAPPED_SIZE_MIN ((uint64_t)128 << 10)
/*
 * A factor on the chance to watch a small block whose bucket is not growing. If larger, stops are
 * wasted on such blocks. If smaller, a leak that has yet to show has no evidence.
 */
#define STEADY_DISCOUNT 0.15
/*
 * The bytes credited to a site for a sample that stands for no known number of calls, as from a
 * random probe. If larger, such sites take the watches from measured ones. If smaller, they get
 * none.
 */
#define RANDOM_PROBE_BYTES 1e5
/* A cap on the bytes that one sample stands for, so that they convert exactly to an integer. */
#define BYTES_MAX 0x1p52
/*
 * The most calls that a line probe skips while it waits for its own. More cost a stop each, when
 * the line took another path. Fewer never reach a line's later calls.
 */
#define PASSES_MAX 6

static struct ms_site *site_of(struct ms_pending_allocs *allocs,
                               const struct ms_pending_alloc *pending)
{
    return ms_sites_get(allocs->sites, pending->locator.site);
}

static bool is_from_line_probe(const struct ms_pending_alloc *pending)
{
    return pending->code_probe && pending->code_probe->kind == MS_SOURCE_LINE_PROBE &&
           pending->calls;
}

/*
 * Returns the bytes that one call adds. Of the steps that build one block, only those that have
 * line probes are counted, so they share the block's final size.
 */
static uint64_t gain_of(struct ms_pending_allocs *allocs, struct ms_pending_alloc *pending)
{
    const struct ms_site *site = site_of(allocs, pending);
    uint64_t size = pending->request.size;
    if (!is_from_line_probe(pending) || site->final_size < 2 * size)
        return size - MS_MIN(site->replaces ? site->last_size : pending->request.old_size, size);
    const struct ms_alloc_source *probes = ms_sources_line_probes(allocs->watches->sources);
    uint64_t steps = 0;
    for (size_t i = 0; i < MS_LINE_PROBE_COUNT; i++)
        steps += probes[i].locator.python_place == pending->locator.python_place;
    return site->final_size / MS_MAX(steps, 1);
}

static void report_alloc(struct ms_pending_allocs *allocs, struct ms_pending_alloc *pending,
                         bool is_watched)
{
    struct ms_site *site = site_of(allocs, pending);
    uint64_t gain = gain_of(allocs, pending);
    double calls = MS_MIN(pending->calls * allocs->weight,
                          BYTES_MAX / (double)MS_MAX(pending->request.size, gain));
    struct ms_block_facts facts = {
        .change = MS_BLOCK_ALLOCATED,
        .flags = (is_watched ? MS_BLOCK_WATCHED : 0) |
                 (pending->is_high_rate ? MS_BLOCK_HIGH_RATE : 0) |
                 (is_from_line_probe(pending) ? MS_BLOCK_BY_LINE : 0),
        .size = pending->request.size,
        .bytes = (uint64_t)(calls * (double)MS_MAX(pending->request.size, gain)),
        .gain = (uint64_t)(calls * (double)gain),
    };
    site->bytes += pending->calls ? (double)facts.gain : RANDOM_PROBE_BYTES;
    site->last_size = pending->request.size;
    allocs->tracked->shared->tick_context->stats.allocations++;
    ms_memory_events_add(&allocs->tracked->shared->outbox, pending->record, facts);
    ms_alloc_record_release(ms_steal(pending->record));
}

void ms_pending_alloc_give_up(struct ms_pending_allocs *allocs, struct ms_pending_alloc *pending)
{
    if (!pending->record)
        return;
    site_of(allocs, pending)->hides_type |= pending->step == MS_AWAIT_TYPE;
    report_alloc(allocs, pending, false);
}

static bool give_up(struct ms_pending_allocs *allocs, struct ms_pending_alloc *pending)
{
    ms_pending_alloc_give_up(allocs, pending);
    return false;
}

static bool begin_watch(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                        struct ms_pending_alloc *pending, struct ms_free_watch watch)
{
    watch.block = (struct ms_block){
        .address = pending->address, .size = pending->request.size, .record = pending->record};
    watch.locator = pending->locator;
    watch.grows = pending->request.old_size;
    ms_vec_push(&allocs->tracked->to_poll, (struct ms_block){.address = pending->address});
    bool may_replace =
        pending->request.size >= MAPPED_SIZE_MIN && !pending->request.old_size &&
        ms_free_watch_offer_successor(allocs->watches, pending->locator.site, watch.block);
    report_alloc(allocs, pending,
                 pending->wants_watch && !may_replace &&
                     ms_free_watch_begin(allocs->watches, probed, watch));
    return false;
}

static bool await_step(struct ms_alloc_probe *probe, enum ms_pending_alloc_step step, uint64_t word)
{
    probe->pending.step = step;
    probe->pending.word = word;
    probe->pending.since = ms_now();
    ms_perf_event_set(
        &probe->event,
        (struct ms_breakpoint){.trigger = step == MS_AWAIT_RETURN ? MS_ON_EXECUTE : MS_ON_WRITE,
                               .address = word});
    return true;
}

/*
 * Returns a hash of the native path to the allocator. @code is the address that allocates, and the
 * depth of the stack tells its callers apart.
 */
static uint16_t variant_of(uint64_t code, const struct ms_regs *regs)
{
    return (uint16_t)ms_hash_pair(code, regs->thread_pointer - regs->value[MS_REG_SP]);
}

bool ms_pending_alloc_lets_pass(struct ms_pending_allocs *allocs, struct ms_pending_alloc *pending,
                                const struct ms_regs *regs)
{
    const struct ms_alloc_source *code_probe = pending->code_probe;
    return code_probe->kind == MS_SOURCE_LINE_PROBE && code_probe->locator.call &&
           code_probe->locator.call !=
               variant_of(ms_regs_return_address(regs, ms_tracked_reader(allocs->tracked)), regs) &&
           ++pending->passed <= PASSES_MAX;
}

static bool take_record(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                        struct ms_pending_alloc *pending, const struct ms_stop *stop,
                        unsigned bucket, uint64_t code)
{
    struct ms_alloc_record *record = pending->record = ms_alloc_record_take(
        allocs->tracked, &probed->traced, stop, &pending->locator.python_place);
    if (!record)
        return false;
    record->bucket = (uint8_t)bucket;
    record->variant = variant_of(code, &stop->regs);
    pending->locator.call = pending->locator.source->kind == MS_SOURCE_LIBC ? record->variant : 0;
    pending->locator.site =
        ms_hash_pair(pending->locator.python_place, (uint64_t)record->variant << 8 | bucket);
    pending->locator.instruction = ms_code_probes_note_stack(allocs->tracked, &probed->code_places);
    record->bucket = (uint8_t)(site_of(allocs, pending)->final_bucket ?: bucket);
    /* Only a line probe's own site is counted. Other samples after a code probe have no weight. */
    if (pending->code_probe &&
        !(is_from_line_probe(pending) &&
          ms_site_locators_match(&pending->locator, &pending->code_probe->locator)))
        pending->calls = 0;
    double chance = ms_site_chance(site_of(allocs, pending));
    bool matters = allocs->tracked->allocators.growth[record->bucket] >= MS_GROWTH_MIN ||
                   pending->request.size >= MAPPED_SIZE_MIN;
    pending->wants_watch =
        ms_tracker_random(allocs->tracked->shared) < chance * (matters ? 1 : STEADY_DISCOUNT) &&
        ms_free_watch_has_room(allocs->watches, pending->locator.site);
    return true;
}

/*
 * Starts a sample of pymalloc. The breakpoint is on the head of a size class's list of pools, which
 * the allocator has just read, so its code may be inlined anywhere.
 */
static bool begin_in_pool(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                          struct ms_alloc_probe *probe, const struct ms_stop *stop)
{
    struct ms_pending_alloc *pending = &probe->pending;
    unsigned size_class = pending->locator.source->index;
    pending->request.size = ms_class_size(size_class);
    if (!take_record(allocs, probed, pending, stop, MS_BUCKET_FIRST_CLASS + size_class,
                     stop->regs.value[MS_REG_PC]))
        return false;
    uint64_t pool = pending->wants_watch
                        ? ms_pools_current(ms_tracked_reader(allocs->tracked),
                                           &allocs->tracked->allocators.pools, size_class)
                        : 0;
    pending->address =
        pool ? ms_tracked_word(allocs->tracked, pool + offsetof(struct ms_pool_header, free_block))
             : 0;
    return pool && ms_pool_of(&allocs->tracked->allocators.pools, pending->address) == pool
               ? await_step(probe, MS_AWAIT_FIRST_WRITE, pending->address)
               : give_up(allocs, pending);
}

static bool begin_in_libc(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                          struct ms_alloc_probe *probe, const struct ms_stop *stop)
{
    struct ms_pending_alloc *pending = &probe->pending;
    if (stop->regs.value[MS_REG_PC] != pending->locator.source->breakpoint.address)
        return false;
    int bucket = ms_call_read(allocs->tracked, pending->locator.source->index, &stop->regs,
                              &pending->request);
    if (bucket < 0 || !take_record(allocs, probed, pending, stop, (unsigned)bucket,
                                   pending->request.return_address))
        return false;
    struct ms_site *site = site_of(allocs, pending);
    bool may_be_mapped = bucket != MS_BUCKET_MAPPED && pending->request.size >= MAPPED_SIZE_MIN &&
                         (site->is_mapped || !site->last_size);
    bool may_replace = pending->request.size >= MAPPED_SIZE_MIN && !site->oldest_was_freed;
    return pending->wants_watch || may_be_mapped || may_replace
               ? await_step(probe, MS_AWAIT_RETURN, pending->request.return_address)
               : give_up(allocs, pending);
}

bool ms_pending_alloc_begin(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                            struct ms_alloc_probe *probe, const struct ms_stop *stop)
{
    return probe->pending.locator.source->kind == MS_SOURCE_LIBC
               ? begin_in_libc(allocs, probed, probe, stop)
               : begin_in_pool(allocs, probed, probe, stop);
}

bool ms_pending_alloc_pick_recycled(struct ms_pending_allocs *allocs, struct ms_alloc_probe *probe)
{
    struct ms_pending_alloc *pending = &probe->pending;
    struct ms_dead_object object =
        ms_pick_dead_object(allocs->tracked, pending->locator.source->index,
                            &allocs->recycling_pools[pending->locator.source->index]);
    pending->address = object.block;
    pending->request.size = ms_class_size(pending->locator.source->index);
    pending->calls *= object.choices;
    return object.choices && await_step(probe, MS_AWAIT_REUSE, object.refcount);
}

static bool discard(struct ms_pending_alloc *pending)
{
    ms_alloc_record_release(ms_steal(pending->record));
    return false;
}

static bool take_return(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                        struct ms_pending_alloc *pending, const struct ms_regs *regs)
{
    const struct ms_libc *libc = &allocs->tracked->allocators.libc;
    uint64_t result = ms_regs_result(regs);
    if (regs->value[MS_REG_PC] != pending->word ||
        regs->value[MS_REG_SP] != pending->request.return_sp)
        return give_up(allocs, pending);
    pending->address = !pending->request.result_place ? result
                       : (uint32_t)result
                           ? 0
                           : ms_tracked_word(allocs->tracked, pending->request.result_place);
    if (!pending->address || pending->address % MS_CHUNK_HEADER_SIZE)
        return discard(pending);

    if (pending->record->bucket == MS_BUCKET_MAPPED) {
        pending->address +=
            pending->request.for_malloc && !libc->is_musl ? MS_CHUNK_HEADER_SIZE : 0;
        return begin_watch(
            allocs, probed, pending,
            (struct ms_free_watch){
                .kind = pending->request.for_malloc ? MS_FREE_WATCH_CHUNK : MS_FREE_WATCH_MUNMAP,
                .is_new_mapping = pending->request.for_malloc && !pending->request.old_size});
    }
    /* A block that malloc has mapped is counted as that mapping. */
    struct ms_chunk chunk =
        ms_libc_chunk_of(libc, ms_tracked_reader(allocs->tracked), pending->address);
    site_of(allocs, pending)->is_mapped = chunk.is_mapped;
    /* musl may use a larger class than the usual one, or just the pages that the block needs. */
    bool fits =
        libc->is_musl ? chunk.size != 0 : chunk.size - pending->request.size <= MS_PAGE_SIZE;
    if (chunk.is_mapped || !fits)
        return discard(pending);
    pending->request.size = chunk.size;
    return begin_watch(allocs, probed, pending,
                       (struct ms_free_watch){.kind = MS_FREE_WATCH_CHUNK});
}

/*
 * Whether the thread is still at the sampled Python stack. Not every read of the list of pools is
 * an allocation; it was one if the same code then writes to the block.
 */
static bool is_at_same_place(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                             const struct ms_pending_alloc *pending)
{
    return ms_is_at_python_place(allocs->tracked, &probed->traced, pending->locator.python_place);
}

static bool take_first_write(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                             struct ms_alloc_probe *probe)
{
    struct ms_pending_alloc *pending = &probe->pending;
    if (!is_at_same_place(allocs, probed, pending))
        return give_up(allocs, pending);
    /* A zero may be a GC header, which is never written again if the object is not tracked. */
    uint64_t value = ms_tracked_word(allocs->tracked, pending->address);
    if (!value && pending->request.size > MS_MANAGED_OFFSET &&
        !site_of(allocs, pending)->hides_type)
        return await_step(probe, MS_AWAIT_TYPE,
                          pending->address + MS_GC_OBJECT_OFFSET + MS_TYPE_OFFSET);
    uint64_t pool = ms_pool_of(&allocs->tracked->allocators.pools, pending->address);
    uint64_t next_free =
        ms_tracked_word(allocs->tracked, pool + offsetof(struct ms_pool_header, free_block));
    if (next_free == pending->address || (value && value == next_free))
        return give_up(allocs, pending);
    return begin_watch(
        allocs, probed, pending,
        (struct ms_free_watch){.kind = MS_FREE_WATCH_FIRST_WORD, .last_value = value});
}

static bool take_type(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                      struct ms_pending_alloc *pending)
{
    if (!is_at_same_place(allocs, probed, pending))
        return give_up(allocs, pending);
    struct ms_free_watch watch = {.kind = MS_FREE_WATCH_FIRST_WORD,
                                  .last_value = ms_tracked_word(allocs->tracked, pending->address)};
    if (ms_is_built_in_type(allocs->tracked, ms_tracked_word(allocs->tracked, pending->word)))
        watch =
            (struct ms_free_watch){.kind = MS_FREE_WATCH_REFCOUNT, .offset = MS_GC_OBJECT_OFFSET};
    return begin_watch(allocs, probed, pending, watch);
}

static bool take_reuse(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                       struct ms_alloc_probe *probe, const struct ms_stop *stop)
{
    struct ms_pending_alloc *pending = &probe->pending;
    if (ms_tracked_word(allocs->tracked, pending->word) != 1 ||
        !take_record(allocs, probed, pending, stop,
                     MS_BUCKET_FIRST_CLASS + pending->locator.source->index,
                     stop->regs.value[MS_REG_PC]))
        return false;
    return begin_watch(allocs, probed, pending,
                       (struct ms_free_watch){.kind = MS_FREE_WATCH_REFCOUNT,
                                              .offset = pending->word - pending->address});
}

bool ms_pending_alloc_go_on(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                            struct ms_alloc_probe *probe, const struct ms_stop *stop)
{
    switch (probe->pending.step) {
    case MS_AWAIT_RETURN:
        return take_return(allocs, probed, &probe->pending, &stop->regs);
    case MS_AWAIT_FIRST_WRITE:
        return take_first_write(allocs, probed, probe);
    case MS_AWAIT_TYPE:
        return take_type(allocs, probed, &probe->pending);
    default:
        return take_reuse(allocs, probed, probe, stop);
    }
}
