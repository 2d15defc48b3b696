#include "memspy/target/reader.h"

#include <inttypes.h>

bool ms_peek(struct ms_reader *reader, uint64_t address, void *into, size_t size)
{
    struct ms_span span = {.address = address, .size = size, .into = into};
    return !size || reader->gather(reader, &span, 1) == size;
}

int ms_read(struct ms_reader *reader, uint64_t address, void *into, size_t size,
            struct ms_error *err)
{
    if (!ms_peek(reader, address, into, size))
        return ms_fail(err, MS_ERR_TORN, "cannot read %zu bytes at 0x%" PRIx64, size, address);
    return 0;
}

int ms_read_u64(struct ms_reader *reader, uint64_t address, uint64_t *ret, struct ms_error *err)
{
    return ms_read(reader, address, ret, sizeof(*ret), err);
}

void ms_copy_readable(struct ms_reader *reader, uint64_t address, void *into, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct ms_span rest = {
            .address = address + done, .size = size - done, .into = (char *)into + done};
        done += reader->gather(reader, &rest, 1);
        done += MS_PAGE_SIZE - (address + done) % MS_PAGE_SIZE;
    }
}
