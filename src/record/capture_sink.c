#include "memspy/record/capture_sink.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/signals.h"
#include "memspy/profile/capture_reader.h"

/* A temporary capture moves to disk beyond this many bytes, so a long recording stays small. */
#define IN_MEMORY_MAX ((size_t)8 << 20)

static bool has_made_room(const struct ms_capture_sink *sink)
{
    return sink->failure.kind == MS_ERR_NO_ROOM && sink->room.make_room &&
           sink->room.make_room(sink->room.context);
}

void ms_capture_sink_open(struct ms_capture_sink *sink, const char *path, struct ms_room_maker room)
{
    *sink = (struct ms_capture_sink){.room = room, .writer = ms_capture_writer_create()};
    do
        sink->failed = path && ms_output_open_visible(&sink->output, path, &sink->failure) < 0;
    while (sink->failed && has_made_room(sink));
}

/* If no temporary file can be made, the capture stays in memory. */
static void move_to_disk(struct ms_capture_sink *sink)
{
    const char *folder = getenv("TMPDIR") ?: "/var/tmp";
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    sink->output = (struct ms_output){.stream = fd < 0 ? NULL : fdopen(fd, "w+"), .name = folder};
}

static int write_out(struct ms_capture_sink *sink)
{
    ms_buffer *bytes = &sink->unwritten;
    for (size_t done = 0; done < bytes->count;) {
        ssize_t count =
            write(fileno(sink->output.stream), bytes->items + done, bytes->count - done);
        if (count < 0 && (errno != EINTR || ms_signals_quit_is_pending())) {
            ms_output_fail(&sink->output, &sink->failure);
            if (!has_made_room(sink))
                return -1;
        }
        done += (size_t)MS_MAX(count, 0);
    }
    ms_vec_free(bytes);
    return 0;
}

void ms_capture_sink_add(struct ms_capture_sink *sink, struct ms_profile *profile, bool last)
{
    if (!sink->failed) {
        ms_capture_write(sink->writer, profile, last, &sink->unwritten);
        if (!sink->output.stream && sink->unwritten.count > IN_MEMORY_MAX)
            move_to_disk(sink);
        sink->failed = sink->output.stream && write_out(sink) < 0;
        sink->has_samples |= !sink->failed && (profile->timeline.samples.count ||
                                               profile->timeline.level_readings.count);
    }
    ms_timeline_clear(&profile->timeline);
    profile->renamed_threads.count = 0;
}

int ms_capture_sink_read(const struct ms_capture_sink *sink, const struct ms_selection *selection,
                         struct ms_profile *ret, struct ms_error *err)
{
    struct ms_bytes bytes = {sink->unwritten.items, sink->unwritten.count};
    void *mapping = NULL;
    struct stat info;
    if (sink->output.stream) {
        int fd = fileno(sink->output.stream);
        mapping = fstat(fd, &info) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (mapping == MAP_FAILED)
            return ms_fail(err, MS_ERR_SYSTEM, "cannot read %s back: %s", sink->output.name,
                           strerror(errno));
        bytes = (struct ms_bytes){mapping, (size_t)info.st_size};
    }
    struct ms_error problem;
    int result = ms_capture_read(ret, bytes, selection, &problem);
    if (mapping)
        munmap(mapping, bytes.size);
    return result < 0 ? ms_fail(err, problem.kind, "the recording %s", problem.text) : 0;
}

int ms_capture_sink_commit(struct ms_capture_sink *sink, struct ms_error *err)
{
    return ms_output_close(&sink->output, err);
}

void ms_capture_sink_close(struct ms_capture_sink *sink)
{
    ms_output_abandon(&sink->output, sink->has_samples);
    ms_capture_writer_destroy(ms_steal(sink->writer));
    ms_vec_free(&sink->unwritten);
}
