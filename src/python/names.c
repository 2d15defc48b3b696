#include "memspy/python/names.h"

static void clear(struct ms_thread_names *names)
{
    ms_map_each(entry, &names->by_pthread)
        free(entry->pointer);
    ms_map_clear(&names->by_pthread);
}

/* threading._active maps each pthread_t to its Thread, and _limbo a starting Thread to itself. */
static void read_table(struct ms_thread_names *names, struct ms_objects objects,
                       uint64_t interpreter, const char *table)
{
    ms_dict_items threads = {0};
    ms_dict_read(objects, ms_module_global(objects, interpreter, "threading", table), MS_ITEMS_MAX,
                 &threads);
    ms_vec_each(thread, &threads) {
        uint64_t ident = thread->key == thread->value
                             ? ms_instance_attribute(objects, thread->value, "_ident")
                             : thread->key;
        uint64_t pthread;
        char *name;
        struct ms_error ignored;
        if (!ms_int_read(objects, ident, &pthread) ||
            ms_str_read(objects, ms_instance_attribute(objects, thread->value, "_name"), &name,
                        NULL, &ignored) < 0)
            continue;
        struct ms_map_entry *entry = ms_map_put(&names->by_pthread, pthread);
        free(entry->pointer);
        entry->pointer = name;
    }
    ms_vec_free(&threads);
}

void ms_thread_names_read(struct ms_thread_names *names, struct ms_objects objects,
                          const struct ms_states *states)
{
    /* The main interpreter comes last, so its name for a thread wins. */
    clear(names);
    ms_vec_each(interpreter, &states->interpreters) {
        read_table(names, objects, interpreter->address, "_limbo");
        read_table(names, objects, interpreter->address, "_active");
    }
}

const char *ms_thread_names_find(const struct ms_thread_names *names,
                                 const struct ms_state_owner *owner)
{
    return owner->states.count ? ms_map_get(&names->by_pthread, owner->states.items[0].pthread)
                               : NULL;
}

void ms_thread_names_free(struct ms_thread_names *names)
{
    clear(names);
    ms_map_free(&names->by_pthread);
}
