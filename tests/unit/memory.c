#include "memory.h"

#include <string.h>

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    struct memory *memory = (struct memory *)reader;
    size_t total = 0;
    memory->reads++;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = spans[i].address - MEMORY_START;
        size_t size = offset < MEMORY_SIZE ? MS_MIN(spans[i].size, MEMORY_SIZE - offset) : 0;
        if (size)
            memcpy(spans[i].into, memory->bytes + offset, size);
        total += size;
        if (size < spans[i].size)
            break;
    }
    return total;
}

struct memory *fresh_memory(void)
{
    static struct memory memory;
    memset(&memory, 0, sizeof(memory));
    memory.reader.gather = gather;
    return &memory;
}

void poke_bytes(struct memory *memory, uint64_t address, const void *bytes, size_t size)
{
    memcpy(memory->bytes + (address - MEMORY_START), bytes, size);
}

void poke(struct memory *memory, uint64_t address, uint64_t word)
{
    poke_bytes(memory, address, &word, sizeof(word));
}
