/*
 * Reads strings, numbers, dicts and attributes, for the rest of python/ and for dump/, heap/ and
 * memory/. What is read may be torn, so every length has a limit.
 */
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
#define MS_TYPE_IS_LIST (UINT64_C(1) << 25)
#define MS_TYPE_IS_TUPLE (UINT64_C(1) << 26)
#define MS_TYPE_IS_BYTES (UINT64_C(1) << 27)
#define MS_TYPE_IS_STR (UINT64_C(1) << 28)
#define MS_TYPE_IS_DICT (UINT64_C(1) << 29)
#define MS_TYPE_IS_EXCEPTION (UINT64_C(1) << 30)
#define MS_TYPE_IS_TYPE (UINT64_C(1) << 31)

/* The word at @address, or 0 if it cannot be read. */
uint64_t ms_object_word(struct ms_objects objects, uint64_t address);
/* The word at @offset in @object; 0 also if there is no object, or this release has no such field.
 */
uint64_t ms_object_field(struct ms_objects objects, uint64_t object, int64_t offset);
/* Reads word @number after the object's header, for structs that start alike in every release. */
uint64_t ms_object_slot(struct ms_objects objects, uint64_t object, unsigned number);
/* Returns false if @object's reference count shows that it has been freed. */
bool ms_object_is_alive(struct ms_objects objects, uint64_t object);
/* Whether the type of @object has @flag. */
bool ms_object_is(struct ms_objects objects, uint64_t object, uint64_t flag);
bool ms_type_is_named(struct ms_objects objects, uint64_t type, const char *name);

struct ms_str {
    uint64_t data;
    uint64_t length;
    size_t width; /* bytes per character */
};

int ms_str_locate(struct ms_objects objects, uint64_t address, struct ms_str *ret,
                  struct ms_error *err);
/*
 * Reads the str at @address as UTF-8, cut at a generous limit. Lone surrogates from surrogateescape
 * become the original bytes. @where, unless NULL, gets the span of the characters and their
 * terminator. The caller frees *@ret.
 */
int ms_str_read(struct ms_objects objects, uint64_t address, char **ret, struct ms_span *where,
                struct ms_error *err);
/* Like ms_str_read, but returns the text, or NULL on failure. */
char *ms_str_text(struct ms_objects objects, uint64_t address);
bool ms_str_equals(struct ms_objects objects, uint64_t address, const char *ascii);

#define MS_INT_DIGIT_BITS 30

/* Returns the number of an int's 30-bit digits, negated if the int is negative. */
int64_t ms_int_size(struct ms_objects objects, uint64_t address);
/* Returns false unless @address is an int from 0 to 2**64 - 1. */
bool ms_int_read(struct ms_objects objects, uint64_t address, uint64_t *ret);

struct ms_dict_item {
    uint64_t key;
    uint64_t value;
};

typedef MS_VEC(struct ms_dict_item) ms_dict_items;

#define MS_ITEMS_MAX ((size_t)1 << 22)

/* The most slots to scan for each item wanted, which bounds the work on a mostly empty table. */
#define MS_SLOTS_PER_ITEM_MAX 1024

/* Replace the contents of @ret with up to @limit items or attributes; none if unreadable. */
void ms_dict_read(struct ms_objects objects, uint64_t dict, size_t limit, ms_dict_items *ret);
void ms_instance_read(struct ms_objects objects, uint64_t instance, size_t limit,
                      ms_dict_items *ret);
/* Returns the value for @key and frees @items. Like the lookups below, gives 0 if there is none. */
uint64_t ms_items_take(struct ms_objects objects, ms_dict_items *items, const char *key);
uint64_t ms_dict_get(struct ms_objects objects, uint64_t dict, const char *key);
/* Looks up @key by identity, in a dict that does not share its keys. */
uint64_t ms_dict_look_up(struct ms_objects objects, uint64_t dict, uint64_t key, uint64_t hash);
uint64_t ms_instance_attribute(struct ms_objects objects, uint64_t instance, const char *name);
uint64_t ms_module_global(struct ms_objects objects, uint64_t interpreter, const char *module,
                          const char *name);
