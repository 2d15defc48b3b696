#include "memspy/memory/catch.h"

#include "memspy/alloc/malloc_heap.h"
#include "memspy/base/clock.h"
#include "memspy/memory/birth.h"
#include "memspy/memory/calls.h"
#include "memspy/memory/gates.h"
#include "memspy/memory/objects.h"
#include "memspy/memory/vigil.h"

/* malloc maps no smaller block, unless it was told to. */
#define MAPPED_SIZE_MIN ((uint64_t)128 << 10)
/* The blocks of a bucket that is not growing are worth this much less to watch. */
#define STEADY_DISCOUNT 0.15
/* What a site that only a scout has met is supposed to allocate, until it is known. */
#define SCOUTED_BYTES 1e5
#define BYTES_MAX 0x1p52
#define PASSES_MAX 6

static struct ms_site *site_of(struct ms_catcher *catcher, const struct ms_catch *catch)
{
    return ms_sites_get(catcher->sites, catch->lead.site);
}

static bool is_pinned(const struct ms_catch *catch)
{
    return catch->gate && catch->gate->kind == MS_STREAM_PIN && catch->calls;
}

static void record(struct ms_catcher *catcher, struct ms_catch *catch, bool is_watched)
{
    struct ms_site *site = site_of(catcher, catch);
    uint64_t replaced = site->replaces ? site->last_size : catch->request.old_size;
    double calls = MS_MIN(catch->calls, BYTES_MAX / (double)catch->request.size);
    struct ms_block_facts facts = {
        .change = MS_BLOCK_ALLOCATED,
        .flags = (is_watched ? MS_BLOCK_WATCHED : 0) | (catch->is_crowded ? MS_BLOCK_CROWDED : 0) |
                 (is_pinned(catch) ? MS_BLOCK_PINNED : 0),
        .size = catch->request.size,
        .bytes = (uint64_t)(calls * (double)catch->request.size),
        .gain = (uint64_t)(calls *
                           (double)(catch->request.size - MS_MIN(replaced, catch->request.size))),
    };
    site->bytes += catch->calls ? (double)facts.gain : SCOUTED_BYTES;
    site->last_size = catch->request.size;
    catcher->hunt->kit->tick_context->stats.allocations++;
    ms_memory_news_add(&catcher->hunt->kit->outbox, catch->birth, facts);
    ms_birth_release(ms_steal(catch->birth));
}

void ms_catch_give_up(struct ms_catcher *catcher, struct ms_catch *catch)
{
    if (!catch->birth)
        return;
    site_of(catcher, catch)->hides_type |= catch->step == MS_AWAIT_TYPE;
    record(catcher, catch, false);
}

static bool give_up(struct ms_catcher *catcher, struct ms_catch *catch)
{
    ms_catch_give_up(catcher, catch);
    return false;
}

static bool watch(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                  struct ms_catch *catch, struct ms_vigil vigil)
{
    vigil.block = (struct ms_block){
        .address = catch->address, .size = catch->request.size, .birth = catch->birth};
    vigil.lead = catch->lead;
    vigil.grows = catch->request.old_size;
    ms_vec_push(&catcher->hunt->for_roster, (struct ms_block){.address = catch->address});
    bool may_replace = catch->request.size >= MAPPED_SIZE_MIN && !catch->request.old_size &&
                       ms_vigil_offer_successor(catcher->vigils, catch->lead.site, vigil.block);
    record(catcher, catch,
           catch->wants_vigil && !may_replace && ms_vigil_begin(catcher->vigils, probed, vigil));
    return false;
}

static bool await(struct ms_post *post, enum ms_catch_step step, uint64_t word)
{
    post->catch.step = step;
    post->catch.word = word;
    post->catch.since = ms_now();
    ms_perf_event_set(
        &post->event,
        (struct ms_breakpoint){step == MS_AWAIT_RETURN ? MS_ON_EXECUTE : MS_ON_WRITE, word});
    return true;
}

/* @code is the native code that allocates, and the depth of the stack tells its callers apart. */
static uint16_t variant_of(uint64_t code, const struct ms_regs *regs)
{
    return (uint16_t)ms_hash_pair(code, regs->thread_pointer - regs->value[MS_REG_SP]);
}

bool ms_catch_lets_pass(struct ms_catcher *catcher, struct ms_catch *catch,
                        const struct ms_regs *regs)
{
    const struct ms_stream *gate = catch->gate;
    return gate->kind == MS_STREAM_PIN && gate->lead.call &&
           gate->lead.call !=
               variant_of(ms_hunt_word(catcher->hunt, regs->value[MS_REG_SP]), regs) &&
           ++catch->passed <= PASSES_MAX;
}

static bool take_birth(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                       struct ms_catch *catch, const struct ms_stop *stop, unsigned bucket,
                       uint64_t code)
{
    struct ms_birth *birth = catch->birth =
        ms_birth_take(catcher->hunt, &probed->traced, stop, &catch->lead.python_place);
    if (!birth)
        return false;
    birth->bucket = (uint8_t)bucket;
    birth->variant = variant_of(code, &stop->regs);
    catch->lead.call = catch->lead.stream->kind == MS_STREAM_LIBC ? birth->variant : 0;
    catch->lead.site =
        ms_hash_pair(catch->lead.python_place, (uint64_t)birth->variant << 8 | bucket);
    catch->lead.instruction = ms_gates_note_stack(catcher->hunt, &probed->scout_places);
    birth->bucket = (uint8_t)(site_of(catcher, catch)->final_bucket ?: bucket);
    /* Anything else that comes through a pin is as good as a scout's find. */
    if (is_pinned(catch) && ms_leads_match(&catch->lead, &catch->gate->lead))
        catch->gate->catches++;
    else if (catch->gate)
        catch->calls = 0;
    double chance = ms_site_chance(site_of(catcher, catch));
    bool matters = catcher->hunt->survey.growth[birth->bucket] >= MS_GROWTH_MIN ||
                   catch->request.size >= MAPPED_SIZE_MIN;
    catch->wants_vigil =
        ms_kit_lot(catcher->hunt->kit) < chance * (matters ? 1 : STEADY_DISCOUNT) &&
        ms_vigil_has_room(catcher->vigils, catch->lead.site);
    return true;
}

/* The breakpoint is on a word that the allocator has just read, so it may be inlined anywhere. */
static bool catch_in_pool(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                          struct ms_post *post, const struct ms_stop *stop)
{
    struct ms_catch *catch = &post->catch;
    unsigned size_class = catch->lead.stream->index;
    catch->request.size = ms_class_size(size_class);
    if (!take_birth(catcher, probed, catch, stop, MS_BUCKET_FIRST_CLASS + size_class,
                    stop->regs.value[MS_REG_PC]))
        return false;
    uint64_t pool = catch->wants_vigil ? ms_pools_current(ms_hunt_reader(catcher->hunt),
                                                          &catcher->hunt->survey.pools, size_class)
                                       : 0;
    catch->address =
        pool ? ms_hunt_word(catcher->hunt, pool + offsetof(struct ms_pool_header, free_block)) : 0;
    return pool && ms_pool_of(&catcher->hunt->survey.pools, catch->address) == pool
               ? await(post, MS_AWAIT_FIRST_WRITE, catch->address)
               : give_up(catcher, catch);
}

static bool catch_in_libc(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                          struct ms_post *post, const struct ms_stop *stop)
{
    struct ms_catch *catch = &post->catch;
    if (stop->regs.value[MS_REG_PC] != catch->lead.stream->breakpoint.address)
        return false;
    int bucket =
        ms_call_read(catcher->hunt, catch->lead.stream->index, &stop->regs, &catch->request);
    if (bucket < 0 ||
        !take_birth(catcher, probed, catch, stop, (unsigned)bucket, catch->request.return_address))
        return false;
    struct ms_site *site = site_of(catcher, catch);
    bool may_be_mapped = bucket != MS_BUCKET_MAPPED && catch->request.size >= MAPPED_SIZE_MIN &&
                         (site->is_mapped || !site->last_size);
    bool may_replace = catch->request.size >= MAPPED_SIZE_MIN && !site->is_mortal;
    return catch->wants_vigil || may_be_mapped || may_replace
               ? await(post, MS_AWAIT_RETURN, catch->request.return_address)
               : give_up(catcher, catch);
}

bool ms_catch_call(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                   struct ms_post *post, const struct ms_stop *stop)
{
    return post->catch.lead.stream->kind == MS_STREAM_LIBC
               ? catch_in_libc(catcher, probed, post, stop)
               : catch_in_pool(catcher, probed, post, stop);
}

bool ms_catch_recycled(struct ms_catcher *catcher, struct ms_post *post)
{
    struct ms_catch *catch = &post->catch;
    struct ms_dead_object object =
        ms_pick_dead_object(catcher->hunt, catch->lead.stream->index,
                            &catcher->recycling_pools[catch->lead.stream->index]);
    catch->address = object.block;
    catch->request.size = ms_class_size(catch->lead.stream->index);
    catch->calls *= object.choices;
    return object.choices && await(post, MS_AWAIT_REBIRTH, object.refcount);
}

static bool discard(struct ms_catch *catch)
{
    ms_birth_release(ms_steal(catch->birth));
    return false;
}

static bool take_return(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                        struct ms_catch *catch, const struct ms_regs *regs)
{
    uint64_t result = ms_regs_result(regs);
    if (regs->value[MS_REG_PC] != catch->word || regs->value[MS_REG_SP] != catch->request.return_sp)
        return give_up(catcher, catch);
    catch->address = !catch->request.result_place ? result
                     : (uint32_t)result           ? 0
                                        : ms_hunt_word(catcher->hunt, catch->request.result_place);
    if (!catch->address || catch->address % MS_CHUNK_HEADER_SIZE)
        return discard(catch);

    if (catch->birth->bucket == MS_BUCKET_MAPPED) {
        catch->address += catch->request.for_malloc ? MS_CHUNK_HEADER_SIZE : 0;
        return watch(catcher, probed, catch,
                     (struct ms_vigil){.kind = catch->request.for_malloc ? MS_VIGIL_CHUNK
                                                                         : MS_VIGIL_MUNMAP});
    }
    /* A block that malloc has mapped is counted as that mapping. */
    struct ms_chunk chunk = ms_chunk_of(ms_hunt_reader(catcher->hunt), catch->address);
    site_of(catcher, catch)->is_mapped = chunk.is_mapped;
    if (chunk.is_mapped || chunk.size < catch->request.size ||
        chunk.size > catch->request.size + MS_PAGE_SIZE)
        return discard(catch);
    catch->request.size = chunk.size;
    return watch(catcher, probed, catch, (struct ms_vigil){.kind = MS_VIGIL_CHUNK});
}

/* Not every reading of the list is an allocation. This was one if the same code uses the block. */
static bool is_still_there(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                           const struct ms_catch *catch)
{
    uint64_t python_place;
    return ms_birth_place(catcher->hunt, &probed->traced, &python_place) &&
           python_place == catch->lead.python_place;
}

static bool take_first_write(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                             struct ms_post *post)
{
    struct ms_catch *catch = &post->catch;
    if (!is_still_there(catcher, probed, catch))
        return give_up(catcher, catch);
    /* This may be a collector's header, never written again if the object is not tracked. */
    uint64_t value = ms_hunt_word(catcher->hunt, catch->address);
    if (!value && catch->request.size > MS_MANAGED_OFFSET && !site_of(catcher, catch)->hides_type)
        return await(post, MS_AWAIT_TYPE, catch->address + MS_COLLECTED_OFFSET + MS_TYPE_OFFSET);
    uint64_t pool = ms_pool_of(&catcher->hunt->survey.pools, catch->address);
    uint64_t next_free =
        ms_hunt_word(catcher->hunt, pool + offsetof(struct ms_pool_header, free_block));
    if (next_free == catch->address || (value && value == next_free))
        return give_up(catcher, catch);
    return watch(catcher, probed, catch,
                 (struct ms_vigil){.kind = MS_VIGIL_FIRST_WORD, .last_value = value});
}

static bool take_type(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                      struct ms_catch *catch)
{
    if (!is_still_there(catcher, probed, catch))
        return give_up(catcher, catch);
    struct ms_vigil vigil = {.kind = MS_VIGIL_FIRST_WORD,
                             .last_value = ms_hunt_word(catcher->hunt, catch->address)};
    if (ms_is_built_in_type(catcher->hunt, ms_hunt_word(catcher->hunt, catch->word)))
        vigil = (struct ms_vigil){.kind = MS_VIGIL_REFCOUNT, .offset = MS_COLLECTED_OFFSET};
    return watch(catcher, probed, catch, vigil);
}

static bool take_rebirth(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                         struct ms_post *post, const struct ms_stop *stop)
{
    struct ms_catch *catch = &post->catch;
    if (ms_hunt_word(catcher->hunt, catch->word) != 1 ||
        !take_birth(catcher, probed, catch, stop, MS_BUCKET_FIRST_CLASS + catch->lead.stream->index,
                    stop->regs.value[MS_REG_PC]))
        return false;
    return watch(
        catcher, probed, catch,
        (struct ms_vigil){.kind = MS_VIGIL_REFCOUNT, .offset = catch->word - catch->address});
}

bool ms_catch_go_on(struct ms_catcher *catcher, struct ms_probed_thread *probed,
                    struct ms_post *post, const struct ms_stop *stop)
{
    switch (post->catch.step) {
    case MS_AWAIT_RETURN:
        return take_return(catcher, probed, &post->catch, &stop->regs);
    case MS_AWAIT_FIRST_WRITE:
        return take_first_write(catcher, probed, post);
    case MS_AWAIT_TYPE:
        return take_type(catcher, probed, &post->catch);
    default:
        return take_rebirth(catcher, probed, post, stop);
    }
}
