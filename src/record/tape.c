#include "memspy/record/tape.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/signals.h"
#include "memspy/profile/capture_reader.h"

#define IN_MEMORY_MAX ((size_t)8 << 20)

static bool has_made_room(const struct ms_tape *tape)
{
    return tape->failure.kind == MS_ERR_NO_ROOM && tape->room.make_room &&
           tape->room.make_room(tape->room.context);
}

void ms_tape_open(struct ms_tape *tape, const char *path, struct ms_room_maker room)
{
    *tape = (struct ms_tape){room, .writer = ms_capture_writer_create()};
    do
        tape->failed = path && ms_output_open_in_view(&tape->output, path, &tape->failure) < 0;
    while (tape->failed && has_made_room(tape));
}

/* Where no folder will have it, it goes on in memory. */
static void move_to_disk(struct ms_tape *tape)
{
    const char *folder = getenv("TMPDIR") ?: "/var/tmp";
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    tape->output = (struct ms_output){.stream = fd < 0 ? NULL : fdopen(fd, "w+"), .name = folder};
}

static int write_out(struct ms_tape *tape)
{
    ms_buffer *bytes = &tape->unwritten;
    for (size_t done = 0; done < bytes->count;) {
        ssize_t count =
            write(fileno(tape->output.stream), bytes->items + done, bytes->count - done);
        if (count < 0 && (errno != EINTR || ms_signals_quit_is_pending())) {
            ms_output_fail(&tape->output, &tape->failure);
            if (!has_made_room(tape))
                return -1;
        }
        done += (size_t)MS_MAX(count, 0);
    }
    ms_vec_free(bytes);
    return 0;
}

void ms_tape_add(struct ms_tape *tape, struct ms_profile *profile, bool last)
{
    if (!tape->failed) {
        ms_capture_write(tape->writer, profile, last, &tape->unwritten);
        if (!tape->output.stream && tape->unwritten.count > IN_MEMORY_MAX)
            move_to_disk(tape);
        tape->failed = tape->output.stream && write_out(tape) < 0;
        tape->has_samples |= !tape->failed && (profile->timeline.samples.count ||
                                               profile->timeline.level_readings.count);
    }
    ms_timeline_clear(&profile->timeline);
    profile->renamed_threads.count = 0;
}

int ms_tape_read(const struct ms_tape *tape, const struct ms_selection *selection,
                 struct ms_profile *ret, struct ms_error *err)
{
    struct ms_bytes bytes = {tape->unwritten.items, tape->unwritten.count};
    void *mapping = NULL;
    struct stat info;
    if (tape->output.stream) {
        int fd = fileno(tape->output.stream);
        mapping = fstat(fd, &info) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (mapping == MAP_FAILED)
            return ms_fail(err, MS_ERR_SYSTEM, "cannot read %s back: %s", tape->output.name,
                           strerror(errno));
        bytes = (struct ms_bytes){mapping, (size_t)info.st_size};
    }
    struct ms_error problem;
    int result = ms_capture_read(ret, bytes, selection, &problem);
    if (mapping)
        munmap(mapping, bytes.size);
    return result < 0 ? ms_fail(err, problem.kind, "the recording %s", problem.text) : 0;
}

int ms_tape_commit(struct ms_tape *tape, struct ms_error *err)
{
    return ms_output_close(&tape->output, err);
}

void ms_tape_close(struct ms_tape *tape)
{
    ms_output_abandon(&tape->output, tape->has_samples);
    ms_capture_writer_destroy(ms_steal(tape->writer));
    ms_vec_free(&tape->unwritten);
}
