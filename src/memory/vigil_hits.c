/* What it means that a watched word was touched. */
#include "memspy/alloc/malloc_heap.h"
#include "memspy/base/clock.h"
#include "memspy/memory/objects.h"
#include "memspy/memory/vigil.h"

/* A block that is much in use is given up, or it would take the whole budget. */
#define HITS_AT_FIRST 16
#define TIME_PER_HIT (10 * MS_MILLISECOND)
#define FRAME_SIZE_MAX 1024

static bool first_word_written(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                               struct ms_vigil *vigil)
{
    uint64_t address = vigil->block.address;
    uint64_t value = ms_hunt_word(vigils->hunt, address);
    uint64_t next_free =
        ms_hunt_word(vigils->hunt, ms_pool_of(&vigils->hunt->survey.pools, address) +
                                       offsetof(struct ms_pool_header, free_block));
    bool count_ran_out = !value && vigil->last_value == 1;
    if (count_ran_out || (value && value == next_free) || next_free == address)
        return ms_vigil_note_free(vigils, vigil, probed);
    /* In a full pool, the link that a free writes is a zero like any other. */
    if (!value && !next_free)
        return ms_vigil_give_up(vigils, vigil, probed);
    vigil->last_value = value;

    /* The collector's links change with the neighbours. A count is better, and a type best. */
    uint64_t type;
    uint64_t object = ms_find_collected_object(vigils->hunt, vigil->block, &type);
    if (!object)
        return true;
    vigil->kind = ms_is_built_in_type(vigils->hunt, type) ? MS_VIGIL_REFCOUNT : MS_VIGIL_TYPE;
    vigil->offset = object - address;
    return ms_vigil_watch_in(vigils, probed, vigil);
}

static bool follow_realloc(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                           struct ms_vigil *vigil, const struct ms_regs *regs)
{
    struct ms_kit *kit = vigils->hunt->kit;
    uint64_t sp = regs->value[MS_REG_SP];
    ms_native_frames frames = {0};
    ms_read_cache_take(&kit->scratch, ms_hunt_reader(vigils->hunt), &(ms_guide){0},
                       (struct ms_range){sp, sp + FRAME_SIZE_MAX});
    ms_read_cache_seal(&kit->scratch);
    ms_unwind(kit->unwinder,
              (struct ms_unwind_job){.modules = &vigils->hunt->sampled->modules,
                                     .stack = &kit->scratch.reader},
              regs, &frames);
    vigil->return_sp = frames.count ? frames.items[0].stack.end : sp;
    ms_vec_free(&frames);
    vigil->grows = true;
    if (vigil->return_sp <= sp)
        return ms_vigil_give_up(vigils, vigil, probed);
    ms_vigil_switch_off(vigils, vigil, probed);
    vigil->moving_since = ms_now();
    ms_perf_event_set(
        &probed->vigils[ms_vigil_index(vigils, vigil)],
        (struct ms_breakpoint){
            MS_ON_EXECUTE, ms_hunt_word(vigils->hunt, vigil->return_sp - MS_RETURN_ADDRESS_SIZE)});
    return true;
}

static bool realloc_returned(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                             struct ms_vigil *vigil, const struct ms_regs *regs)
{
    if (regs->value[MS_REG_SP] != vigil->return_sp)
        return ms_vigil_give_up(vigils, vigil, probed);
    vigil->moving_since = 0;
    vigil->block.address = ms_regs_result(regs);
    if (!vigil->block.address)
        return ms_vigil_note_free(vigils, vigil, probed);
    vigil->block.size = ms_chunk_of(ms_hunt_reader(vigils->hunt), vigil->block.address).size;
    return ms_vigil_watch_in(vigils, probed, vigil);
}

/* Work on its neighbours also touches the word, but never has the block's own address at hand. */
static bool chunk_touched(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                          struct ms_vigil *vigil, const struct ms_regs *regs)
{
    const struct ms_range *functions = vigils->hunt->survey.libc.functions;
    if (vigil->moving_since)
        return realloc_returned(vigils, probed, vigil, regs);
    if (!ms_regs_contain(regs, vigil->block.address))
        return true;
    if (ms_range_holds(functions[MS_LIBC_FREE], regs->value[MS_REG_PC]))
        return ms_vigil_note_free(vigils, vigil, probed);
    return !ms_range_holds(functions[MS_LIBC_REALLOC], regs->value[MS_REG_PC]) ||
           follow_realloc(vigils, probed, vigil, regs);
}

static bool judge(struct ms_vigils *vigils, struct ms_probed_thread *probed, struct ms_vigil *vigil,
                  const struct ms_regs *regs)
{
    const struct ms_block *block = &vigil->block;
    switch (vigil->kind) {
    case MS_VIGIL_FIRST_WORD:
        return first_word_written(vigils, probed, vigil);
    case MS_VIGIL_REFCOUNT:
        return !ms_refcount_is_dead(ms_hunt_word(vigils->hunt, block->address + vigil->offset)) ||
               ms_vigil_note_free(vigils, vigil, probed);
    case MS_VIGIL_TYPE:
        return ms_vigil_note_free(vigils, vigil, probed);
    default:
        return chunk_touched(vigils, probed, vigil, regs);
    }
}

bool ms_vigil_rang(struct ms_vigils *vigils, struct ms_probed_thread *probed, size_t index,
                   const struct ms_stop *stop)
{
    struct ms_vigil *vigil = &vigils->all[index];
    uint64_t hits = ms_perf_event_take_count(&probed->vigils[index]).hits;
    if (!hits || !probed->vigils[index].is_on || vigil->kind == MS_VIGIL_MUNMAP)
        return false;
    if (hits > 1)
        return ms_vigil_give_up(vigils, vigil, probed);
    if (!judge(vigils, probed, vigil, &stop->regs))
        return false;
    uint64_t age = ms_vigil_age(vigil, ms_now());
    bool is_costly =
        ++vigil->hits > HITS_AT_FIRST + age / TIME_PER_HIT ||
        (vigil->hits > HITS_AT_FIRST / 2 && ms_budget_is_overdrawn(&vigils->hunt->budget));
    if (is_costly && !vigil->moving_since)
        return ms_vigil_give_up(vigils, vigil, probed);
    return !vigil->is_spread;
}
