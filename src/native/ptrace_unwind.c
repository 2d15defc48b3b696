#include "memspy/native/ptrace_unwind.h"

#include <libunwind-ptrace.h>

#include "memspy/base/alloc.h"

struct ms_ptrace_unwinder {
    unw_addr_space_t space;
    void *context;               /* libunwind-ptrace's */
    const struct ms_regs *frame; /* whose caller is being guessed */
};

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                      void *argument)
{
    const struct ms_ptrace_unwinder *unwinder = argument;
    return write ? -UNW_EINVAL : _UPT_access_mem(space, address, value, 0, unwinder->context);
}

/* The cursor starts at the frame where the tables ended, which need not be the innermost. */
static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    const struct ms_ptrace_unwinder *unwinder = argument;
    if (write || !ms_regs_have(unwinder->frame, number))
        return -UNW_EBADREG;
    *value = unwinder->frame->value[number];
    return 0;
}

/*
 * No table covers the frame. The stock accessor would look for one by opening a path that the
 * target chose, outside the target's root and while the thread waits.
 */
static int find_no_table(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                         int need_unwind_info, void *argument)
{
    (void)space;
    (void)ip;
    (void)info;
    (void)need_unwind_info;
    (void)argument;
    return -UNW_ENOINFO;
}

int ms_unwind_no_dynamic_info(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    (void)space;
    (void)argument;
    *address = 0;
    return -UNW_ENOINFO;
}

struct ms_ptrace_unwinder *ms_ptrace_unwinder_create(pid_t tid)
{
    unw_accessors_t accessors = {.access_mem = access_mem,
                                 .access_reg = access_reg,
                                 .find_proc_info = find_no_table,
                                 .get_dyn_info_list_addr = ms_unwind_no_dynamic_info,
                                 .put_unwind_info = _UPT_put_unwind_info};
    struct ms_ptrace_unwinder *unwinder = ms_alloc(sizeof(*unwinder));
    unwinder->space = unw_create_addr_space(&accessors, 0);
    unwinder->context = _UPT_create(tid);
    if (!unwinder->space || !unwinder->context)
        ms_out_of_memory();
    return unwinder;
}

void ms_ptrace_unwinder_destroy(struct ms_ptrace_unwinder *unwinder)
{
    _UPT_destroy(unwinder->context);
    unw_destroy_addr_space(unwinder->space);
    free(unwinder);
}

bool ms_ptrace_read_word(struct ms_ptrace_unwinder *unwinder, uint64_t address, uint64_t *ret)
{
    return access_mem(unwinder->space, address, ret, 0, unwinder) == 0;
}

bool ms_ptrace_guess_caller(struct ms_ptrace_unwinder *unwinder, const struct ms_regs *frame,
                            struct ms_regs *ret)
{
    unw_cursor_t cursor;
    unw_save_loc_t return_address;
    unw_word_t pc;
    unw_word_t frame_pointer;
    unwinder->frame = frame;
    if (unw_init_remote(&cursor, unwinder->space, unwinder) < 0 || unw_step(&cursor) <= 0 ||
        unw_get_reg(&cursor, UNW_REG_IP, &pc) < 0 ||
        unw_get_save_loc(&cursor, UNW_REG_IP, &return_address) < 0 ||
        return_address.type != UNW_SLT_MEMORY)
        return false;

    /* After a guess, libunwind 1.6 gives a stack pointer that leaves out the frame's variables. */
    uint64_t sp = return_address.u.addr + MS_RETURN_ADDRESS_SIZE;
    *ret = (struct ms_regs){0};
    ms_regs_set(ret, MS_REG_PC, pc);
    ms_regs_set(ret, MS_REG_SP, sp);
    if (unw_get_reg(&cursor, MS_REG_FP, &frame_pointer) == 0)
        ms_regs_set(ret, MS_REG_FP, frame_pointer);
    return sp > frame->value[MS_REG_SP] && sp % MS_STACK_ALIGNMENT == 0;
}
