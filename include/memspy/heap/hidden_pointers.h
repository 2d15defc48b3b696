/*
 * A last search for pointers, before C code is accused of a leak. It tries every byte offset of
 * native blocks and of the data of bytes objects and arrays, also where the copy left them out.
 * What it finds is a guess. For unreachable.c and leaked_blocks.c.
 */
#pragma once

#include "memspy/heap/native_owners.h"

/* The root of the objects that C memory refers to, where nothing is known to lead to that. */
#define MS_HELD_BY_NATIVE_MEMORY "(held by native memory)"

/* Reaches the objects that have an unexplained reference, if a pointer to them is found. */
void ms_hidden_pointers_to_objects(struct ms_native_owners *owners);
/* Charges the blocks that have no owner likewise. An int that is a block's address counts too. */
void ms_hidden_pointers_to_blocks(struct ms_native_owners *owners);
