#include "memspy/heap/dict_keys.h"

#include "memspy/base/alloc.h"

#define KEYS_GENERAL 0

struct ms_keys ms_keys_read(const struct ms_copy *copy, const struct ms_layout *layout,
                            uint64_t address)
{
    uint64_t entry_words = 3;
    uint64_t slots;
    uint64_t index_size;
    if (ms_has(layout->keys_size)) {
        slots = ms_copy_word(copy, address + layout->keys_size);
        index_size = slots * (slots <= 0xff         ? 1
                              : slots <= 0xffff     ? 2
                              : slots <= UINT32_MAX ? 4
                                                    : 8);
    } else {
        slots = UINT64_C(1) << (ms_copy_word(copy, address + layout->keys_log2_size) & 63);
        index_size =
            UINT64_C(1) << (ms_copy_word(copy, address + layout->keys_log2_index_bytes) & 63);
        entry_words =
            (uint8_t)ms_copy_word(copy, address + layout->keys_kind) == KEYS_GENERAL ? 3 : 2;
    }
    uint64_t room = slots * 2 / 3;
    uint64_t count = ms_copy_word(copy, address + layout->keys_entry_count);
    uint64_t usable = ms_copy_word(copy, address + layout->keys_usable);
    if (!ms_copy_has(copy, address) || slots >> MS_SLOTS_LOG2_MAX || index_size > 8 * slots ||
        count > room)
        return (struct ms_keys){0};
    uint64_t entries = layout->keys_indices + index_size;
    return (struct ms_keys){
        .address = address,
        .size = entries + room * entry_words * sizeof(uint64_t),
        .first_key = address + entries + (entry_words - 2) * sizeof(uint64_t),
        .stride = entry_words * sizeof(uint64_t),
        .count = count,
        .values_room = ms_has(layout->keys_size) ? room : count + MS_MIN(usable, room),
    };
}
