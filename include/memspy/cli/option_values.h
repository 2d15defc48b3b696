/* The setters that the rows of option_table.c name. All fail with MS_ERR_USAGE. */
#pragma once

#include "memspy/cli/options.h"

/* One option as it was given. */
struct ms_option_use {
    struct ms_options *options;
    void *field;      /* the member of @options that its row names */
    const char *name; /* without the dashes */
    const char *text; /* NULL for a flag */
};

typedef int ms_option_setter(struct ms_option_use use, struct ms_error *err);

/* These write to @field. */
ms_option_setter ms_set_flag, ms_set_native_all, ms_set_subprocesses, ms_set_time, ms_set_age,
    ms_set_size, ms_set_moment, ms_set_file, ms_set_output, ms_set_folder, ms_set_name, ms_set_type,
    ms_set_url;
/* These ignore @field, and write to fixed members of @options. */
ms_option_setter ms_set_dump_after, ms_set_heap_at, ms_set_target, ms_set_rate, ms_set_overhead,
    ms_set_rows, ms_set_format, ms_set_mode, ms_set_view, ms_set_fail_over, ms_set_comparing,
    ms_set_listen, ms_add_thread, ms_add_process, ms_add_label;

int ms_option_set_operand(enum ms_command_bit command, struct ms_options *options, const char *text,
                          struct ms_error *err);
