#include "heap_snapshot.h"

#include <string.h>
#include <zstd.h>

#include "memspy/base/text.h"
#include "memspy/heap/snapshot_file.h"
#include "memspy/report/heap.h"

#define HEADER_SIZE 16
#define LINKS 6

static char whole[8192];
static size_t whole_size;

static void make_whole(void)
{
    struct ms_heap_snapshot snapshot = {
        .command = "c", .python_version = "3", .host = "h", .proportional = 1};
    struct ms_member_process process = {.pid = 1, .command = "c", .resident = 9000, .shared = 1000};
    ms_vec_push(&process.holders, (struct ms_member_holder){".s", "a.T", 1, 5000});
    ms_vec_push(&snapshot.processes, process);
    ms_vec_push(&snapshot.arenas, (struct ms_arena){MS_ARENA_THREAD, 1, 1 << 30, 1 << 29});
    snapshot.resident = (struct ms_resident){.total = 1 << 30, .allocator_free = 1 << 29};
    struct ms_suspect suspect = {.confidence = MS_CONFIDENCE_HIGH, .type = "a.T"};
    ms_vec_push(&suspect.functions, (struct ms_suspect_function){"f", "f.py", 1});
    ms_vec_push(&snapshot.suspects, suspect);
    ms_vec_push(&snapshot.suspects,
                (struct ms_suspect){MS_SUSPECT_BLOCK, MS_CONFIDENCE_HIGH, "block"});
    ms_vec_push(&snapshot.types, (struct ms_type_total){"a.T", 9, 9000});
    for (uint32_t i = 0; i < LINKS; i++) {
        ms_vec_push(&snapshot.chains, (struct ms_chain){i / 2, ".s", "a.T", i, i, i == 2, i == 4});
        ms_vec_push(&snapshot.retainers,
                    (struct ms_retainer){i / 2, i, 1 + i / 4, 90000 >> 2 * i, 10 * i, i});
    }
    char *file;
    size_t size;
    FILE *out = open_memstream(&file, &size);
    ms_heap_snapshot_write(out, &snapshot);
    fclose(out);
    whole_size = ZSTD_decompress(whole, sizeof(whole), file + HEADER_SIZE, size - HEADER_SIZE);
    free(file);
    ms_heap_snapshot_free(&snapshot);
}

static void write_formats(const struct ms_heap_snapshot *snapshot,
                          const struct ms_heap_snapshot *earlier)
{
    static const char *const names[] = {"text", "json", "html", "snapshot", "dot"};
    struct ms_findings findings;
    struct ms_heap_report report = {&findings, .rows = 3};
    struct ms_error err;
    ms_findings_build(&findings, snapshot, earlier);
    report.explained =
        earlier ? NULL : ms_heap_snapshot_explain(snapshot, "T", &report.chains, &err);
    for (size_t i = 0; i < MS_COUNT(names) - !report.explained; i++) {
        struct ms_text_stream stream;
        ms_heap_format_named(names[i])->write(ms_text_stream_open(&stream), &report);
        free(ms_text_stream_close(&stream));
    }
    ms_vec_free(&report.chains);
    ms_findings_free(&findings);
}

/* Each patch changes the next digit, so that the result is still JSON. */
void fuzz_heap_snapshot(struct ms_bytes input)
{
    char damaged[sizeof(whole)];
    struct ms_heap_snapshot original, snapshot;
    struct ms_error err;
    if (!whole_size)
        make_whole();
    if (ms_heap_snapshot_decode((struct ms_bytes){(uint8_t *)whole, whole_size}, &original, &err) <
        0)
        abort();
    memcpy(damaged, whole, sizeof(whole));
    for (size_t i = 0; i + 3 <= input.size; i += 3) {
        char *digit =
            strpbrk(damaged + (input.data[i] << 8 | input.data[i + 1]) % whole_size, "0123456789");
        if (digit)
            *digit = (char)('0' + input.data[i + 2] % 10);
    }
    if (ms_heap_snapshot_decode((struct ms_bytes){(uint8_t *)damaged, whole_size}, &snapshot,
                                &err) == 0)
        write_formats(input.size % 3 == 2 ? &original : &snapshot, input.size % 3 == 2 ? &snapshot
                                                                   : input.size % 3    ? &original
                                                                                       : NULL);
    ms_heap_snapshot_free(&snapshot);
    ms_heap_snapshot_free(&original);
}
