#include "memspy/native/address_ranges.h"

/* Starts the ranges of one unit. */
struct __attribute__((packed)) header {
    uint32_t length; /* of what follows this member */
    uint16_t version;
    uint32_t unit;
    uint8_t address_size;
    uint8_t segment_size;
    uint32_t padding;
};

struct range {
    uint64_t start;
    uint64_t size;
};

bool ms_address_ranges_find(struct ms_bytes table, uint64_t address, uint64_t *ret)
{
    struct header header;
    for (size_t at = 0, end; table.size - at >= sizeof(header); at = end) {
        memcpy(&header, table.data + at, sizeof(header));
        end = at + sizeof(header.length) + header.length;
        if (end > table.size || end < at + sizeof(header) || header.version != 2 ||
            header.address_size != sizeof(address) || header.segment_size)
            return false;
        struct range range;
        for (at += sizeof(header); end - at >= sizeof(range); at += sizeof(range)) {
            memcpy(&range, table.data + at, sizeof(range));
            /* The linker moves the code that it discards to address 0. */
            if (range.start && address - range.start < range.size) {
                *ret = header.unit;
                return true;
            }
        }
    }
    return false;
}
