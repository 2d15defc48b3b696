/* Writes a profile as a .mspy capture. One of the writers in formats.h. */
#include "memspy/profile/capture_writer.h"
#include "memspy/report/formats.h"
#include "memspy/report/report.h"

void ms_write_capture(FILE *out, const struct ms_report *report)
{
    struct ms_capture_writer *writer = ms_capture_writer_create();
    ms_buffer bytes = {0};
    ms_capture_write(writer, report->profile, !report->profile->recording.cut, &bytes);
    fwrite(bytes.items, 1, bytes.count, out);
    ms_vec_free(&bytes);
    ms_capture_writer_destroy(writer);
}
