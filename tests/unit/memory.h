/* A target that is only bytes. */
#pragma once

#include "memspy/target/reader.h"

#define MEMORY_START UINT64_C(0x100000)
#define MEMORY_SIZE 0x10000
#define PAGE(number) (MEMORY_START + (number)*MS_PAGE_SIZE)

struct memory {
    struct ms_reader reader;
    unsigned reads;
    uint8_t bytes[MEMORY_SIZE];
};

/* Zeroed, and the same one each time. */
struct memory *fresh_memory(void);
void poke(struct memory *memory, uint64_t address, uint64_t word);
void poke_bytes(struct memory *memory, uint64_t address, const void *bytes, size_t size);
