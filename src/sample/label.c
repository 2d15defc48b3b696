#include "memspy/sample/label.h"

#include "memspy/base/alloc.h"
#include "memspy/target/rootfs.h"
#include <string.h>

uint64_t ms_label_serial(void)
{
    static atomic_ullong serials;
    return ++serials;
}

struct ms_process_label *ms_process_label_share(struct ms_process_label *label)
{
    atomic_fetch_add_explicit(&label->references, 1, memory_order_relaxed);
    return label;
}

void ms_process_label_release(struct ms_process_label *label)
{
    if (!label || --label->references)
        return;
    ms_rootfs_release(label->root);
    free(label->command);
    free(label);
}

struct ms_thread_label *ms_thread_label_create(const struct ms_thread_label *model,
                                               const char *name)
{
    struct ms_thread_label *label = ms_alloc(sizeof(*label));
    label->references = 1;
    label->serial = model->serial;
    label->process = ms_process_label_share(model->process);
    label->tid = model->tid;
    label->kernel_state = model->kernel_state;
    label->inner_tid = model->inner_tid;
    label->name = name ? ms_strdup(name) : NULL;
    memcpy(label->kernel_name, model->kernel_name, sizeof(label->kernel_name));
    return label;
}

struct ms_thread_label *ms_thread_label_share(struct ms_thread_label *label)
{
    atomic_fetch_add_explicit(&label->references, 1, memory_order_relaxed);
    return label;
}

void ms_thread_label_release(struct ms_thread_label *label)
{
    if (!label || --label->references)
        return;
    ms_process_label_release(label->process);
    free(label->name);
    free(label);
}
