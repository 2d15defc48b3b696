/*
 * The interface through which every folder reads a target's memory. A live process, a core, a read
 * cache and a test's bytes all look the same through it. Target addresses are integers, never
 * pointers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/error.h"
#include "memspy/target/range.h"

struct ms_span {
    uint64_t address;
    size_t size;
    void *into;
};

struct ms_reader {
    /* Fills the spans in order up to the first unreadable byte. Returns the bytes copied. */
    size_t (*gather)(struct ms_reader *reader, const struct ms_span *spans, size_t count);
    /*
     * Optional. Returns a pointer to the bytes, valid until the next read, or NULL if not cached.
     */
    const void *(*lend)(struct ms_reader *reader, uint64_t address, size_t size);
};

/* Reads @size bytes and returns whether it could, for a failure that needs no explanation. */
bool ms_peek(struct ms_reader *reader, uint64_t address, void *into, size_t size);

/* Reads what it can, and leaves unchanged the parts of @into whose pages cannot be read. */
void ms_copy_readable(struct ms_reader *reader, uint64_t address, void *into, size_t size);

/* Both functions fail with MS_ERR_TORN, naming the address. */
int ms_read(struct ms_reader *reader, uint64_t address, void *into, size_t size,
            struct ms_error *err);
int ms_read_u64(struct ms_reader *reader, uint64_t address, uint64_t *ret, struct ms_error *err);
