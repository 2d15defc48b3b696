#include "memspy/native/binary.h"

#include <string.h>

#include "memspy/base/map.h"
#include "memspy/base/shortage.h"
#include "memspy/base/text.h"
#include "memspy/target/shared_fd.h"

struct ms_binary *ms_binary_open(struct ms_process *process, struct ms_rootfs *root,
                                 const struct ms_mapping *code, const struct ms_image *image)
{
    struct ms_binary *binary = ms_alloc(sizeof(*binary));
    binary->references = 1;
    binary->path = ms_strdup(ms_rootfs_inner_path(root, code->path));
    binary->signature = image->signature;
    binary->root = ms_rootfs_share(root);
    uint64_t shortages = ms_shortage_count();
    binary->fd = ms_shared_fd_add(ms_rootfs_open_image(root, process, code, image));
    if (binary->fd < 0)
        binary->exports = ms_exports_read(&process->reader, image);
    binary->is_incomplete = binary->fd < 0 && ms_shortage_count() != shortages;

    /* Copies of a library under two names share a build id, but frames show the name. */
    const char *name = ms_basename(binary->path);
    binary->key = ms_hash_pair(ms_hash_bytes(image->signature.bytes, image->signature.size),
                               ms_hash_bytes(name, strlen(name)));
    if (!image->signature.is_build_id)
        binary->key = ms_hash_pair(binary->key, ms_hash_pair(code->device, code->inode));
    return binary;
}

struct ms_binary *ms_binary_share(struct ms_binary *binary)
{
    atomic_fetch_add_explicit(&binary->references, 1, memory_order_relaxed);
    return binary;
}

void ms_binary_release(struct ms_binary *binary)
{
    if (!binary || --binary->references)
        return;
    ms_shared_fd_release(&binary->fd);
    ms_exports_free(&binary->exports);
    ms_rootfs_release(binary->root);
    free(binary->path);
    free(binary);
}
