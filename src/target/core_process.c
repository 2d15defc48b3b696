/* Implements ms_core_ops, through which process.c and its neighbours read a core as a process. */
#include "memspy/target/core.h"

static size_t gather(struct ms_core *core, const struct ms_span *spans, size_t count)
{
    return core->reader.gather(&core->reader, spans, count);
}

static const char *command(const struct ms_core *core)
{
    return core->command;
}

static struct ms_process_origin origin(const struct ms_core *core)
{
    return (struct ms_process_origin){.started = core->written,
                                      .stack_top = core->main_stack_address};
}

static struct ms_rootfs *root(const struct ms_core *core)
{
    return core->root;
}

static int file_of(struct ms_core *core, const struct ms_mapping *code)
{
    return ms_core_file(core, code)->fd;
}

void ms_process_open_core(struct ms_process *process, struct ms_core *core)
{
    static const struct ms_core_ops ops = {
        .gather = gather,
        .command = command,
        .origin = origin,
        .root = root,
        .read_maps = ms_core_read_maps,
        .read_pages = ms_core_read_pages,
        .file_of = file_of,
        .close = ms_core_close,
    };
    ms_process_init_core(process, core->pid, core, &ops);
}
