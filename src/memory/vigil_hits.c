/* What it means that a watched word was touched. */
#include "memspy/alloc/malloc_heap.h"
#include "memspy/base/clock.h"
#include "memspy/memory/objects.h"
#include "memspy/memory/vigil.h"

/* A block that is much in use is given up, or it would take the whole budget. */
#define HITS_AT_FIRST 16
#define TIME_PER_HIT (10 * MS_MILLISECOND)
#define FRAME_SIZE_MAX 1024

static bool first_word_written(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil)
{
    uint64_t address = vigil->block.address;
    uint64_t value = ms_hunt_word(hunt, address);
    uint64_t next_free = ms_hunt_word(hunt, ms_pool_of(&hunt->survey.pools, address) +
                                                offsetof(struct ms_pool_header, free_block));
    bool count_ran_out = !value && vigil->last_value == 1;
    if (count_ran_out || (value && value == next_free) || next_free == address)
        return ms_vigil_note_free(hunt, vigil, rig);
    /* In a full pool, the link that a free writes is a zero like any other. */
    if (!value && !next_free)
        return ms_vigil_give_up(hunt, vigil, rig);
    vigil->last_value = value;

    /* The collector's links change with the neighbours. A count is better, and a type best. */
    uint64_t type;
    uint64_t object = ms_find_collected_object(hunt, vigil->block, &type);
    if (!object)
        return true;
    vigil->kind = ms_is_built_in_type(hunt, type) ? MS_VIGIL_REFCOUNT : MS_VIGIL_TYPE;
    vigil->offset = object - address;
    return ms_vigil_watch_in(hunt, rig, vigil);
}

static bool follow_realloc(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil,
                           const struct ms_regs *regs)
{
    struct ms_kit *kit = hunt->kit;
    uint64_t sp = regs->value[MS_REG_SP];
    ms_native_frames frames = {0};
    ms_snapshot_take(&kit->scratch, ms_hunt_reader(hunt), &(ms_guide){0},
                     (struct ms_range){sp, sp + FRAME_SIZE_MAX});
    ms_snapshot_seal(&kit->scratch);
    ms_unwind(
        kit->unwinder,
        (struct ms_unwind_job){.modules = &hunt->subject->modules, .stack = &kit->scratch.reader},
        regs, &frames);
    vigil->return_sp = frames.count ? frames.items[0].stack.end : sp;
    ms_vec_free(&frames);
    vigil->grows = true;
    if (vigil->return_sp <= sp)
        return ms_vigil_give_up(hunt, vigil, rig);
    ms_vigil_switch_off(hunt, vigil, rig);
    vigil->moving_since = ms_now();
    ms_alarm_set(&rig->vigils[ms_vigil_index(hunt, vigil)],
                 (struct ms_breakpoint){
                     MS_ON_EXECUTE, ms_hunt_word(hunt, vigil->return_sp - MS_RETURN_ADDRESS_SIZE)});
    return true;
}

static bool realloc_returned(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil,
                             const struct ms_regs *regs)
{
    if (regs->value[MS_REG_SP] != vigil->return_sp)
        return ms_vigil_give_up(hunt, vigil, rig);
    vigil->moving_since = 0;
    vigil->block.address = ms_regs_result(regs);
    if (!vigil->block.address)
        return ms_vigil_note_free(hunt, vigil, rig);
    vigil->block.size = ms_chunk_of(ms_hunt_reader(hunt), vigil->block.address).size;
    return ms_vigil_watch_in(hunt, rig, vigil);
}

/* Work on its neighbours also touches the word, but never has the block's own address at hand. */
static bool chunk_touched(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil,
                          const struct ms_regs *regs)
{
    const struct ms_range *functions = hunt->survey.libc.functions;
    if (vigil->moving_since)
        return realloc_returned(hunt, rig, vigil, regs);
    if (!ms_regs_contain(regs, vigil->block.address))
        return true;
    if (ms_range_holds(functions[MS_LIBC_FREE], regs->value[MS_REG_PC]))
        return ms_vigil_note_free(hunt, vigil, rig);
    return !ms_range_holds(functions[MS_LIBC_REALLOC], regs->value[MS_REG_PC]) ||
           follow_realloc(hunt, rig, vigil, regs);
}

static bool judge(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil,
                  const struct ms_regs *regs)
{
    const struct ms_block *block = &vigil->block;
    switch (vigil->kind) {
    case MS_VIGIL_FIRST_WORD:
        return first_word_written(hunt, rig, vigil);
    case MS_VIGIL_REFCOUNT:
        return !ms_refcount_is_dead(ms_hunt_word(hunt, block->address + vigil->offset)) ||
               ms_vigil_note_free(hunt, vigil, rig);
    case MS_VIGIL_TYPE:
        return ms_vigil_note_free(hunt, vigil, rig);
    default:
        return chunk_touched(hunt, rig, vigil, regs);
    }
}

bool ms_vigil_rang(struct ms_hunt *hunt, struct ms_rig *rig, size_t index,
                   const struct ms_stop *stop)
{
    struct ms_vigil *vigil = &hunt->vigils[index];
    uint64_t hits = ms_alarm_take_count(&rig->vigils[index]).hits;
    if (!hits || !rig->vigils[index].is_on || vigil->kind == MS_VIGIL_MUNMAP)
        return false;
    if (hits > 1)
        return ms_vigil_give_up(hunt, vigil, rig);
    if (!judge(hunt, rig, vigil, &stop->regs))
        return false;
    uint64_t age = ms_vigil_age(vigil, ms_now());
    bool is_costly = ++vigil->hits > HITS_AT_FIRST + age / TIME_PER_HIT ||
                     (vigil->hits > HITS_AT_FIRST / 2 && ms_budget_is_overdrawn(&hunt->budget));
    if (is_costly && !vigil->moving_since)
        return ms_vigil_give_up(hunt, vigil, rig);
    return !vigil->is_spread;
}
