#include "memspy/heap/task_labels.h"

#include <ctype.h>
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/heap/frames.h"
#include "memspy/python/asyncio.h"
#include "memspy/python/coroutine.h"

#define NAME_SIZE_MAX 120
/* More tasks whose names differ only in their numbers share one label. */
#define NAMESAKES_MAX 8
/* Past this many labels, the tasks of a function share one. */
#define LABELS_MAX 500

struct task {
    uint32_t object;
    char *name;
    const char *function;
    uint64_t pattern; /* a hash of the name without its numbers */
};

/* Returns @name with a star for each word of hexadecimal digits that has a decimal one. */
static char *without_numbers(const char *name)
{
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    while (*name) {
        size_t length = strspn(name, "0123456789abcdef");
        bool is_number =
            strcspn(name, "0123456789") < length && !isalpha((unsigned char)name[length]);
        size_t letters = 0;
        while (!is_number && isalpha((unsigned char)name[letters]))
            letters++;
        length = is_number ? length : MS_MAX(letters, 1);
        fprintf(out, "%.*s", is_number ? 1 : (int)length, is_number ? "*" : name);
        name += length;
    }
    return ms_text_stream_close(&stream);
}

/* Returns the code of a coroutine that has not finished, or 0. */
static uint64_t running_code(const struct ms_object_table *table,
                             struct ms_object_reader *object_reader, uint64_t coroutine)
{
    const struct ms_layout *layout = table->layout;
    uint32_t object = ms_live_object_at(table, coroutine);
    if (object == MS_NO_OBJECT)
        return 0;
    uint64_t frame;
    if (ms_type_of(table, object)->shape != MS_SHAPE_GENERATOR)
        frame = ms_attribute(object_reader, coroutine, "cr_frame");
    else if ((int8_t)ms_copy_word(table->copy, coroutine + layout->generator_state) !=
             layout->generator_cleared)
        frame = ms_frame_of(table, object);
    else
        return 0;
    return frame ? ms_frame_code(table->types.objects, frame) : 0;
}

static bool read_task(struct ms_object_table *table, struct ms_object_reader *object_reader,
                      uint32_t object, struct task *ret)
{
    struct ms_objects objects = table->types.objects;
    struct ms_asyncio_task task;
    if (!ms_asyncio_read_task(object_reader, table->addresses[object], &task))
        return false;
    uint64_t code =
        running_code(table, object_reader, ms_coroutine_unwrap(object_reader, task.coroutine));
    if (!code && !task.future)
        return false;
    ms_autofree char *name = ms_asyncio_name_text(objects, task.name) ?: ms_strdup("?");
    ms_autofree char *function =
        code ? ms_heap_str(objects, ms_copy_word(table->copy, code + table->layout->code_name),
                           NAME_SIZE_MAX)
             : NULL;
    *ret = (struct task){
        .object = object,
        .name = ms_strndup(name, strnlen(name, NAME_SIZE_MAX)),
        .function = ms_heap_snapshot_keep(
            table->types.snapshot, function ? ms_format(" in %s()", function) : ms_strdup(""))};
    ms_autofree char *pattern = without_numbers(ret->name);
    ret->pattern = ms_hash_bytes(pattern, strlen(pattern));
    return true;
}

static bool has_tasks(const struct ms_object_table *table)
{
    ms_vec_each(type, &table->types.all) {
        if ((*type)->role == MS_ROLE_TASK && (*type)->count)
            return true;
    }
    return false;
}

void ms_task_labels_find(struct ms_object_table *table, struct ms_map *ret)
{
    struct ms_object_reader object_reader = {.objects = table->types.objects};
    MS_VEC(struct task) tasks = {0};
    struct ms_map namesakes = {0};
    for (uint32_t object = has_tasks(table) ? 0 : MS_NO_OBJECT; object < table->count; object++) {
        struct task task;
        if (ms_type_of(table, object)->role != MS_ROLE_TASK ||
            table->marks[object] & MS_MARK_VOID || !read_task(table, &object_reader, object, &task))
            continue;
        ms_vec_push(&tasks, task);
        ms_map_put(&namesakes, task.pattern)->number++;
    }
    ms_vec_each(task, &tasks) {
        ms_autofree char *name = task->name;
        ms_autofree char *pattern = without_numbers(name);
        /* asyncio's own numbers differ from one snapshot to the next. */
        bool is_one_of_many = strcmp(pattern, "Task-*") == 0 ||
                              ms_map_find(&namesakes, task->pattern)->number > NAMESAKES_MAX;
        const char *label = ms_heap_snapshot_keep(
            table->types.snapshot, ms_format("task \"%s\"%s",
                                             namesakes.count > LABELS_MAX && !is_one_of_many ? "*"
                                             : is_one_of_many ? pattern
                                                              : name,
                                             task->function));
        ms_map_put(ret, task->object)->pointer = (void *)label;
        table->marks[task->object] |= MS_MARK_TASK;
    }
    ms_vec_free(&tasks);
    ms_map_free(&namesakes);
    ms_object_reader_clear(&object_reader);
}
