/*
 * Decides whether a hit on a free watch means that the block was freed, moved or only used.
 * breakpoint_engine.c calls it, through free_watch.h.
 */
#include "memspy/alloc/musl_heap.h"
#include "memspy/base/clock.h"
#include "memspy/memory/free_watch.h"
#include "memspy/memory/objects.h"

/*
 * A watch may take HITS_AT_FIRST hits, and one more for each TIME_PER_HIT of its age. If more were
 * allowed, a block that is much in use would take the whole budget. If fewer, a watch would not
 * outlast its object's initialization.
 */
#define HITS_AT_FIRST 16
#define TIME_PER_HIT (10 * MS_MILLISECOND)
/*
 * The bytes of stack that are copied to unwind realloc's frame. Too few lose the watch; more
 * lengthen the stop.
 */
#define FRAME_SIZE_MAX 1024

static bool first_word_written(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                               struct ms_free_watch *watch)
{
    uint64_t address = watch->block.address;
    uint64_t value = ms_tracked_word(watches->tracked, address);
    uint64_t next_free =
        ms_tracked_word(watches->tracked, ms_pool_of(&watches->tracked->allocators.pools, address) +
                                              offsetof(struct ms_pool_header, free_block));
    bool count_ran_out = !value && watch->last_value == 1;
    if (count_ran_out || (value && value == next_free) || next_free == address)
        return ms_free_watch_note_free(watches, watch, probed);
    /* In a full pool, the link that a free writes is a zero like any other. */
    if (!value && !next_free)
        return ms_free_watch_give_up(watches, watch, probed);
    watch->last_value = value;

    /*
     * If the block holds an object with a GC header, move the watch: the header's links change with
     * its neighbours. The reference count is written less, and the type least, but an object of a
     * built-in type may be recycled with no write to its type.
     */
    uint64_t type;
    uint64_t object = ms_find_gc_object(watches->tracked, watch->block, &type);
    if (!object)
        return true;
    watch->kind =
        ms_is_built_in_type(watches->tracked, type) ? MS_FREE_WATCH_REFCOUNT : MS_FREE_WATCH_TYPE;
    watch->offset = object - address;
    return ms_free_watch_arm(watches, probed, watch);
}

/* A call that is under way. */
struct call {
    uint64_t return_address; /* 0 if it is not known */
    uint64_t return_sp;
};

/* Gets the innermost two calls of a stopped thread. */
static void find_calls(struct ms_tracked_process *tracked, const struct ms_regs *regs,
                       struct call ret[2])
{
    struct ms_tracker_shared *shared = tracked->shared;
    uint64_t sp = regs->value[MS_REG_SP];
    ms_native_frames frames = {0};
    ms_read_cache_take(&shared->scratch, ms_tracked_reader(tracked), &(ms_prefetch_list){0},
                       (struct ms_range){sp, sp + FRAME_SIZE_MAX});
    ms_read_cache_seal(&shared->scratch);
    ms_unwind(shared->unwinder,
              (struct ms_unwind_job){.modules = &tracked->sampled->modules,
                                     .stack = &shared->scratch.reader},
              regs, &frames);
    for (size_t i = 0; i < 2; i++)
        ret[i] = i + 1 < frames.count
                     ? (struct call){frames.items[i + 1].pc + 1, frames.items[i].stack.end}
                     : (struct call){0};
    ms_vec_free(&frames);
}

static bool follow_realloc(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                           struct ms_free_watch *watch, struct call call)
{
    watch->return_sp = call.return_sp;
    watch->grows = true;
    if (!call.return_address)
        return ms_free_watch_give_up(watches, watch, probed);
    ms_free_watch_switch_off(watches, watch, probed);
    watch->moving_since = ms_now();
    ms_perf_event_set(
        &probed->watches[ms_free_watch_index(watches, watch)],
        (struct ms_breakpoint){.trigger = MS_ON_EXECUTE, .address = call.return_address});
    return true;
}

static bool realloc_returned(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                             struct ms_free_watch *watch, const struct ms_regs *regs)
{
    if (regs->value[MS_REG_SP] != watch->return_sp)
        return ms_free_watch_give_up(watches, watch, probed);
    watch->moving_since = watch->header_writer = 0;
    watch->block.address = ms_regs_result(regs);
    uint64_t size = ms_libc_chunk_of(&watches->tracked->allocators.libc,
                                     ms_tracked_reader(watches->tracked), watch->block.address)
                        .size;
    if (!size)
        return ms_free_watch_note_free(watches, watch, probed);
    watch->block.size = size;
    return ms_free_watch_arm(watches, probed, watch);
}

/* Handles the first access to a mapping of libc's, which shows what the mapping is for. */
static bool header_written(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                           struct ms_free_watch *watch, const struct ms_regs *regs)
{
    struct ms_chunk chunk = ms_chunk_of(ms_tracked_reader(watches->tracked), watch->block.address);
    watch->is_new_mapping = false;
    if (chunk.size != watch->block.size) {
        /* It is not malloc's: glibc 2.17, for one, maps the buffer of each FILE. */
        watch->kind = MS_FREE_WATCH_MUNMAP;
        watch->block.address -= MS_CHUNK_HEADER_SIZE;
        return ms_free_watch_arm(watches, probed, watch);
    }
    watch->header_writer = regs->value[MS_REG_PC];
    /* Otherwise it extends the main arena, for whoever happened to ask next. */
    return chunk.is_mapped || ms_free_watch_give_up(watches, watch, probed);
}

/*
 * Handles an access to a chunk's size word. Work on neighbouring chunks also touches that word, but
 * never has the block's own address in a register.
 */
static bool chunk_touched(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                          struct ms_free_watch *watch, const struct ms_regs *regs)
{
    const struct ms_range *functions = watches->tracked->allocators.libc.functions;
    if (watch->is_new_mapping)
        return header_written(watches, probed, watch, regs);
    /*
     * memalign gives a mapped chunk a second header further in, and free reads only that one. The
     * free shows when malloc maps the same address again.
     */
    if (regs->value[MS_REG_PC] == watch->header_writer)
        return ms_free_watch_note_free(watches, watch, probed);
    if (!ms_regs_contain(regs, watch->block.address))
        return true;
    if (ms_range_holds(functions[MS_LIBC_FREE], regs->value[MS_REG_PC]))
        return ms_free_watch_note_free(watches, watch, probed);
    if (!ms_range_holds(functions[MS_LIBC_REALLOC], regs->value[MS_REG_PC]))
        return true;
    struct call calls[2];
    find_calls(watches->tracked, regs, calls);
    return follow_realloc(watches, probed, watch, calls[0]);
}

/* Handles a write to the header of one of musl's blocks, or to the link to its mapping. */
static bool musl_chunk_touched(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                               struct ms_free_watch *watch, const struct ms_regs *regs)
{
    struct ms_tracked_process *tracked = watches->tracked;
    if (watch->is_new_mapping) {
        watch->is_new_mapping = false;
        return ms_musl_may_be_record(ms_tracked_word(tracked, watch->block.address))
                   ? ms_free_watch_arm(watches, probed, watch)
                   : ms_free_watch_give_up(watches, watch, probed);
    }
    if (watch->group_link) {
        uint64_t mapping = ms_tracked_word(tracked, watch->group_link);
        if (!mapping)
            return ms_free_watch_note_free(watches, watch, probed);
        watch->grows |= mapping != watch->block.address;
        watch->block.address = mapping;
        return true;
    }
    if (!ms_musl_header_is_freed(ms_tracked_word(tracked, watch->block.address - sizeof(uint64_t))))
        return true;
    /* realloc has no symbol. Another function of libc that frees the block returns no new one. */
    struct call calls[2];
    find_calls(tracked, regs, calls);
    if (!calls[0].return_address)
        return ms_free_watch_give_up(watches, watch, probed);
    return ms_range_holds(tracked->allocators.libc.image, calls[0].return_address)
               ? follow_realloc(watches, probed, watch, calls[1])
               : ms_free_watch_note_free(watches, watch, probed);
}

static bool interpret_hit(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                          struct ms_free_watch *watch, const struct ms_regs *regs)
{
    const struct ms_block *block = &watch->block;
    switch (watch->kind) {
    case MS_FREE_WATCH_FIRST_WORD:
        return first_word_written(watches, probed, watch);
    case MS_FREE_WATCH_REFCOUNT:
        return !ms_refcount_is_dead(
                   ms_tracked_word(watches->tracked, block->address + watch->offset)) ||
               ms_free_watch_note_free(watches, watch, probed);
    case MS_FREE_WATCH_TYPE:
        return ms_free_watch_note_free(watches, watch, probed);
    default:
        return watch->moving_since ? realloc_returned(watches, probed, watch, regs)
               : watches->tracked->allocators.libc.is_musl
                   ? musl_chunk_touched(watches, probed, watch, regs)
                   : chunk_touched(watches, probed, watch, regs);
    }
}

bool ms_free_watch_fired(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                         size_t index, const struct ms_stop *stop)
{
    struct ms_free_watch *watch = &watches->all[index];
    uint64_t hits = ms_perf_event_take_count(&probed->watches[index]).hits;
    if (!hits || !probed->watches[index].is_on || watch->kind == MS_FREE_WATCH_MUNMAP)
        return false;
    if (hits > 1)
        return ms_free_watch_give_up(watches, watch, probed);
    if (!interpret_hit(watches, probed, watch, &stop->regs))
        return false;
    uint64_t age = ms_free_watch_age(watch, ms_now());
    bool is_costly =
        ++watch->hits > HITS_AT_FIRST + age / TIME_PER_HIT ||
        (watch->hits > HITS_AT_FIRST / 2 && ms_budget_is_overdrawn(&watches->tracked->budget));
    if (is_costly && !watch->moving_since)
        return ms_free_watch_give_up(watches, watch, probed);
    return !watch->is_spread;
}
