/*
 * Fuzzes everything that decodes a target's or a file's bytes. The first byte picks the decoder.
 * Those that follow pointers start from a valid picture, which the input then damages, so no corpus
 * is needed.
 */
#include <string.h>
#include <sys/auxv.h>

#include "../unit/interpreter.h"
#include "capture.h"
#include "heap_snapshot.h"
#include "memspy/alloc/malloc_heap.h"
#include "memspy/alloc/pools.h"
#include "memspy/base/text.h"
#include "memspy/native/cython.h"
#include "memspy/native/demangle.h"
#include "memspy/native/line_program.h"
#include "memspy/native/stack.h"
#include "memspy/python/collector.h"
#include "memspy/python/names.h"
#include "memspy/python/thread.h"
#include "memspy/python/version.h"

#define IMAGE_SIZE 0x2000
#define STACK AT(0x8000)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
    const uint8_t *data;
    size_t size;
};

static uint64_t take(struct input *input, size_t size)
{
    uint64_t value = 0;
    size = MS_MIN(size, input->size);
    memcpy(&value, input->data, size);
    input->data += size;
    input->size -= size;
    return value;
}

/* Each patch is a byte, a word or a pointer into the picture, put in a block that is in use. */
static void damage(struct memory *memory, struct input input)
{
    enum {
        BLOCK = 256
    };
    static const uint8_t zeros[BLOCK];
    uint64_t blocks[MEMORY_SIZE / BLOCK];
    size_t count = 0;
    for (size_t at = 0; at + BLOCK < MEMORY_SIZE; at += BLOCK) {
        if (memcmp(memory->bytes + at, zeros, BLOCK) != 0)
            blocks[count++] = AT(at);
    }
    while (input.size && count) {
        uint64_t address = blocks[take(&input, 1) % count];
        address += take(&input, 1);
        uint64_t kind = take(&input, 1) % 3;
        uint64_t value = take(&input, kind == 0 ? 1 : kind == 1 ? 2 : 8);
        if (kind == 0)
            poke_bytes(memory, address, &value, 1);
        else
            poke(memory, address & ~UINT64_C(7), kind == 1 ? AT(value) : value);
    }
}

static void fuzz_python(struct input input)
{
    struct memory *memory = fresh_memory();
    struct ms_python python = {.runtime = build_interpreter(memory, 8 + take(&input, 1) % 5)};
    struct ms_objects objects = {&memory->reader, &python.runtime.layout};
    struct ms_state_owner owner = {.tid = 1, .pthread_hint = PTHREAD};
    struct ms_thread_query query = {.owner = &owner,
                                    .native_stack = {AT(0x1000), AT(0x2000)},
                                    .call = &(struct ms_syscall){.number = MS_NO_SYSCALL}};
    struct ms_python_stack stack = {0};
    struct ms_python_activity activity;
    struct ms_error err;
    /* Once whole, so that the damage also meets warm caches. */
    for (int round = 0; round < 2; round++) {
        if (ms_python_walk_thread(&python, objects.reader, query, &stack, &activity, &err) == 0)
            ms_python_stack_finish(&stack, &python.codes, objects, &err);
        if (!round && stack.frames.count != 2)
            abort();
        damage(memory, input);
    }

    struct ms_thread_names names = {0};
    uint64_t value = ms_dict_get(objects, GLOBALS, "f");
    ms_instance_attribute(objects, value, "f");
    ms_int_read(objects, value, &value);
    ms_thread_names_read(&names, objects, &python.states);
    ms_collector_list_on_stack(objects, query.native_stack);
    ms_thread_names_free(&names);
    ms_vec_free(&owner.states);
    ms_python_stack_free(&stack);
    ms_python_free(&python);
}

static void fuzz_published_offsets(struct input input)
{
    struct memory *memory = fresh_memory();
    struct ms_python python = {.runtime = build_interpreter(memory, 12)};
    uint32_t minor = 13 + take(&input, 1) % 3;
    struct ms_version version = ms_version_from_hex(0x030000f0 | minor << 16, take(&input, 1) & 1);
    for (uint64_t at = AT(0xa000); input.size && at < AT(0xa400); at += 8)
        poke(memory, at, take(&input, 1) * 2);
    poke(memory, AT(0xa000 + 40), (uint64_t)python.runtime.layout.runtime_interpreters);

    struct ms_state_owner owner = {.tid = 1, .is_leader = true, .pthread_hint = PTHREAD};
    struct ms_thread_query query = {.owner = &owner,
                                    .native_stack = {0},
                                    .call = &(struct ms_syscall){.number = MS_NO_SYSCALL}};
    struct ms_objects objects = {&memory->reader, &python.runtime.layout};
    struct ms_python_stack stack = {0};
    struct ms_python_activity activity;
    struct ms_code *code;
    struct ms_error err;
    if (ms_layout_resolve(&version, objects.reader, AT(0xa000), &python.runtime.layout, &err) ==
        0) {
        if (ms_python_walk_thread(&python, objects.reader, query, &stack, &activity, &err) == 0)
            ms_python_stack_finish(&stack, &python.codes, objects, &err);
        ms_code_cache_get(&python.codes, objects, CODE, &code, &err);
    }
    ms_vec_free(&owner.states);
    ms_python_stack_free(&stack);
    ms_python_free(&python);
}

static struct memory *image_memory;

static size_t gather_image(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    (void)reader;
    return image_memory->reader.gather(&image_memory->reader, spans, count);
}

/* The picture is a copy of this process's vDSO, and a stack of addresses in it. */
static void fuzz_image(struct input input)
{
    static struct ms_unwinder *unwinder;
    unwinder = unwinder ?: ms_unwinder_create();
    image_memory = fresh_memory();
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    poke_bytes(image_memory, MEMORY_START, (const void *)getauxval(AT_SYSINFO_EHDR), IMAGE_SIZE);
    uint64_t entry = MEMORY_START + take(&input, 2) % IMAGE_SIZE;
    for (uint64_t at = 0; at < 0x100; at += 8)
        poke(image_memory, STACK + at, entry + at);
    damage(image_memory, input);

    struct ms_process process = {.reader = {.gather = gather_image}, .tasks = -1};
    struct ms_maps maps = {0};
    struct ms_modules modules;
    ms_maps_parse(&maps,
                  ms_strdup("100000-102000 r-xp 0 0:0 0 [vdso]\n108000-109000 rwxp 0 0:0 0\n"));
    ms_modules_init(&modules, &process, NULL, &maps, true);
    ms_modules_binary(&modules, ms_modules_find(&modules, MEMORY_START));

    struct ms_regs regs = {0};
    ms_regs_set(&regs, MS_REG_PC, entry);
    ms_regs_set(&regs, MS_REG_SP, STACK);
    ms_regs_set(&regs, MS_REG_FP, STACK + 0x40);
    struct ms_evaluator evaluator = {.address = entry};
    struct ms_native_stack stack = {0};
    ms_native_stack_read(
        &stack, unwinder,
        (struct ms_native_query){.job = {.modules = &modules, .stack = &process.reader},
                                 .regs = &regs,
                                 .evaluator = &evaluator,
                                 .anchors = (const uint64_t[]){STACK + 0x20, STACK + 0x90},
                                 .anchor_count = 2,
                                 .wants_evaluator_registers = true});
    ms_vec_each(frame, &stack.frames)
        ms_evaluator_runs(&evaluator, &modules, frame);
    ms_map_free(&evaluator.fragments);
    ms_vec_free(&stack.frames);
    ms_modules_deinit(&modules);
}

static void fuzz_lines(struct input input)
{
    ms_line_index index = {0};
    enum ms_line_format format = take(&input, 1) % 3;
    int first_line = (int)(take(&input, 4) & INT32_MAX);
    ms_lines_decode(format, input.data, input.size, first_line, &index);
    if (ms_lines_find(&index, input.size) < 0)
        abort();
    ms_vec_free(&index);
}

static void fuzz_line_program(struct input input)
{
    /* A good length and version, which chance would rarely hit on. */
    uint32_t length = (uint32_t)input.size + 1;
    ms_autofree uint8_t *bytes = ms_alloc(length + 5);
    memcpy(bytes, &length, sizeof(length));
    bytes[4] = 2 + take(&input, 1) % 4;
    memcpy(bytes + 6, input.data, input.size);
    struct ms_bytes section = {bytes, length + 4};
    struct ms_line_program *program =
        ms_line_program_open(&(struct ms_line_sections){section, section, {0}}, 0);
    for (uint64_t address = 0, file = 0, line; program && address < 200; address += 7) {
        ms_line_program_find(program, address, &file, &line);
        free(ms_line_program_file(program, file));
    }
    ms_line_program_close(program);
}

static void fuzz_text(struct input input)
{
    ms_autofree char *text = ms_strndup((const char *)input.data, input.size);
    ms_autofree char *escaped = ms_escape(text, ";");
    for (const char *at = escaped; *at;) {
        uint32_t code_point;
        size_t length = ms_utf8_decode(at, &code_point);
        if (!length || code_point < ' ' || code_point == ';')
            abort();
        at += length;
    }

    struct ms_version version;
    struct ms_maps maps = {0};
    ms_version_in_data((const char *)input.data, input.size, &version);
    ms_maps_parse(&maps, ms_strdup(text));
    ms_maps_find(&maps, input.size);
    ms_maps_free(&maps);
    free(ms_demangle(text));
}

static void fuzz_cython(struct input input)
{
    static const char *const kinds[] = {"pf", "pw", "f", "gb"};
    const char *kind = kinds[take(&input, 1) % MS_COUNT(kinds)];
    ms_autofree char *text = ms_strndup((const char *)input.data, input.size);
    struct ms_location location = {
        .function = ms_format("__pyx_%s_%.*s", kind, (int)strcspn(text, "\n"), text),
        .file = ms_strdup("m.c"),
        .line = 5};
    struct ms_cython_sources sources = {0};
    ms_cython_sources_add(&sources, "m.c", text);
    ms_cython_translate(&sources, &(struct ms_binary){.path = "m.so"}, &(struct ms_symbol_table){0},
                        &location);
    ms_cython_sources_free(&sources);
    free(location.function);
    free(location.file);
}

/* The same bytes are a heap of malloc's, the records of arenas, and a pool. */
static void fuzz_allocators(struct input input)
{
    static struct ms_pool_copy pool;
    struct memory *memory = fresh_memory();
    struct ms_maps maps = {0};
    struct ms_pools pools = {MEMORY_START, MEMORY_START, MS_PAGE_SIZE, 64 * MS_PAGE_SIZE};
    while (input.size) {
        uint64_t address = MEMORY_START + take(&input, 1) * 8;
        uint64_t kind = take(&input, 1) % 3;
        uint64_t value = take(&input, 2);
        poke(memory, address, kind == 0 ? value : kind == 1 ? -value : MEMORY_START + value);
    }
    ms_maps_parse(&maps, ms_strdup("100000-110000 rw-p 00000000 00:00 0 [heap]\n"));
    ms_malloc_count(&memory->reader, &maps, &(struct ms_malloc_usage){0});
    ms_pools_count(&memory->reader, &pools, &(struct ms_pools_usage){0});
    if (ms_pool_read(&memory->reader, &pools, MEMORY_START, 0, &pool))
        ms_pool_uses(&pool, pool.header.free_block);
    ms_maps_free(&maps);
}

static void fuzz_capture_file(struct input input)
{
    fuzz_capture((struct ms_bytes){input.data, input.size});
}

static void fuzz_cache(struct input input)
{
    fuzz_heap_snapshot((struct ms_bytes){input.data, input.size});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const decoders[])(struct input) = {fuzz_python,       fuzz_published_offsets,
                                                     fuzz_image,        fuzz_lines,
                                                     fuzz_line_program, fuzz_text,
                                                     fuzz_cython,       fuzz_allocators,
                                                     fuzz_capture_file, fuzz_cache};
    struct input input = {data, size};
    size_t chosen = take(&input, 1) % MS_COUNT(decoders);
    decoders[chosen](input);
    return 0;
}
