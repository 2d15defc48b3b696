#include <stdlib.h>
#include <unistd.h>

#include "memspy/base/text.h"
#include "memspy/net/endpoint.h"
#include "memspy/net/pusher.h"
#include "suites.h"

START_TEST(the_queue_is_bounded_in_count_and_in_bytes)
{
    const size_t large = (size_t)1 << 20;
    struct ms_error err;
    union ms_endpoint silent;
    ck_assert_int_eq(ms_endpoint_parse("0", &silent, &err), 0);
    int server = ms_endpoint_listen(&silent, &err);
    ms_autofree char *address = ms_endpoint_text(&silent);
    ms_autofree char *url = ms_format("http://%s", address);
    ms_autofree uint8_t *bytes = ms_alloc(large);
    struct ms_ingest *ingest;
    struct ms_pusher *pusher;
    setenv("no_proxy", "*", 1);
    ck_assert_int_eq(ms_ingest_open(&(struct ms_ingest_options){url, "app"}, &ingest, &err), 0);
    ck_assert_int_eq(ms_pusher_start(ingest, &pusher, &err), 0);

    for (int i = 0; i < 1000; i++)
        ms_pusher_add(pusher, (struct ms_upload){.pprof = {bytes, 10}});
    ck_assert_uint_eq(ms_pusher_stats(pusher).queued, 360);
    ck_assert_uint_eq(ms_pusher_stats(pusher).dropped, 640);
    for (int i = 0; i < 40; i++)
        ms_pusher_add(pusher, (struct ms_upload){.pprof = {bytes, large}});
    close(server);
    struct ms_push_stats last = ms_pusher_finish(pusher);
    ck_assert_uint_le(last.queued_bytes, 16 * large);
    ck_assert_uint_eq(last.queued + last.dropped, 1040);
}
END_TEST

Suite *net_suite(void)
{
    return SUITE_OF("net", the_queue_is_bounded_in_count_and_in_bytes);
}
