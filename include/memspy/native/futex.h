/*
 * Recognises a mutex of glibc or musl from the futex that a thread waits on, and reads its owner,
 * for dump/waits.c.
 */
#pragma once

#include "memspy/target/call.h"

struct ms_mutex {
    uint64_t address; /* 0 if it is no mutex */
    pid_t owner;      /* in its own namespace; 0 for musl's default kind, which records none */
    bool has_owner_ended;
    bool is_shared; /* the owner may be in another process */
};

struct ms_mutex ms_mutex_read(struct ms_reader *reader, struct ms_futex_wait wait);
