/* Strings, numbers, dicts and attributes. What is read may be torn, so every length has a limit. */
#pragma once

#include "memspy/base/vec.h"
#include "memspy/python/layout.h"

/* Objects in one process, seen through one reader. */
struct ms_objects {
    struct ms_reader *reader;
    const struct ms_layout *layout;
};

/* Bits of tp_flags, which are part of the stable ABI or have never moved. */
#define MS_TYPE_INLINE_VALUES (UINT64_C(1) << 2)
#define MS_TYPE_MANAGED_WEAK_REFERENCES (UINT64_C(1) << 3)
#define MS_TYPE_MANAGED_DICT (UINT64_C(1) << 4)
#define MS_TYPE_ON_HEAP (UINT64_C(1) << 9)
#define MS_TYPE_READY (UINT64_C(1) << 12)
#define MS_TYPE_HAS_GC (UINT64_C(1) << 14)
#define MS_TYPE_IS_INT (UINT64_C(1) << 24)
#define MS_TYPE_IS_STR (UINT64_C(1) << 28)
#define MS_TYPE_IS_DICT (UINT64_C(1) << 29)
#define MS_TYPE_IS_TYPE (UINT64_C(1) << 31)

/* The word at @address, or 0 if it cannot be read. */
uint64_t ms_object_word(struct ms_objects objects, uint64_t address);
/* Whether the type of @object has @flag. */
bool ms_object_is(struct ms_objects objects, uint64_t object, uint64_t flag);
bool ms_type_is_named(struct ms_objects objects, uint64_t type, const char *name);

/*
 * The str at @address as UTF-8, cut at a generous limit. Bytes that Python smuggled in as lone
 * surrogates come back as those bytes. @where, unless NULL, gets the place of the characters and
 * their terminator. The caller frees *@ret.
 */
int ms_str_read(struct ms_objects objects, uint64_t address, char **ret, struct ms_span *where,
                struct ms_error *err);
/* False unless @address is an int from 0 to 2**64 - 1. */
bool ms_int_read(struct ms_objects objects, uint64_t address, uint64_t *ret);

struct ms_dict_item {
    uint64_t key;
    uint64_t value;
};

typedef MS_VEC(struct ms_dict_item) ms_dict_items;

/* Replaces the contents of @ret, which is empty if @dict is not a readable dict. */
void ms_dict_read(struct ms_objects objects, uint64_t dict, ms_dict_items *ret);
/* These give 0 where there is no such entry. */
uint64_t ms_dict_get(struct ms_objects objects, uint64_t dict, const char *key);
uint64_t ms_instance_attribute(struct ms_objects objects, uint64_t instance, const char *name);
