#include <poll.h>
#include <stdlib.h>
#include <strings.h>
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

/* Pushes one profile to @path on a server of the test's own, and returns the request's line. */
static char *request_line(const char *path, struct ms_ingest_options options)
{
    static const char answer[] = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
    struct ms_error err;
    union ms_endpoint endpoint;
    ck_assert_int_eq(ms_endpoint_parse("0", &endpoint, &err), 0);
    ms_autoclose int server = ms_endpoint_listen(&endpoint, &err);
    ms_autofree char *address = ms_endpoint_text(&endpoint);
    ms_autofree char *url = ms_format("http://%s%s", address, path);
    struct ms_ingest *ingest;
    struct ms_pusher *pusher;
    options.url = url;
    setenv("no_proxy", "*", 1);
    ck_assert_int_eq(ms_ingest_open(&options, &ingest, &err), 0);
    ck_assert_int_eq(ms_pusher_start(ingest, &pusher, &err), 0);
    ms_pusher_add(pusher, (struct ms_upload){.pprof = {.data = (const uint8_t *)"x", .size = 1}});

    char request[1024] = "";
    ck_assert_int_eq(poll(&(struct pollfd){.fd = server, .events = POLLIN}, 1, -1), 1);
    ms_autoclose int client = accept(server, NULL, NULL);
    ck_assert_int_gt(read(client, request, sizeof(request) - 1), 0);
    ck_assert_int_gt(write(client, answer, strlen(answer)), 0);
    ms_pusher_finish(pusher);
    return ms_strndup(request, strcspn(request, "\r"));
}

START_TEST(the_route_is_added_once)
{
    static const char *const paths[][2] = {
        {"", "/ingest"},
        {"//", "/ingest"},
        {"/ingest/", "/ingest"},
        {"/a%20b", "/a%20b/ingest"},
        {"/reingest", "/reingest/ingest"},
    };
    for (size_t i = 0; i < MS_COUNT(paths); i++) {
        ms_autofree char *line =
            request_line(paths[i][0], (struct ms_ingest_options){.service = "app"});
        ms_autofree char *start = ms_format("POST %s?", paths[i][1]);
        ck_assert_msg(ms_starts_with(line, start), "%s", line);
    }
}
END_TEST

START_TEST(labels_are_escaped)
{
    ms_autofree char *line = request_line(
        "", (struct ms_ingest_options){
                .service = "shop", .labels = {"a=1 +&=#%41;", "b=\xc3\xa9"}, .label_count = 2});
    /* The case of the hexadecimal digits depends on libcurl's version. */
    ck_assert_msg(strcasecmp(line, "POST /ingest?format=pprof&spyName=memspy&name=shop"
                                   "%7Ba%3D1+%2B%26%3D%23%2541%3B%2Cb%3D%C3%A9%7D"
                                   "&from=0&until=1 HTTP/1.1") == 0,
                  "%s", line);
}
END_TEST

/* This test and the next two only parse their URLs, and connect to nothing. */
START_TEST(bad_urls_are_usage_errors)
{
    static const char *const urls[] = {
        "",
        "localhost",
        "file:///a",
        "http://",
        "http:/localhost",
        "http:///localhost",
        "http://:80",
        "http://@localhost",
        "http://a:b@localhost",
        "http://localhost?",
        "http://localhost/#",
        "http://localhost/a b",
        "http://localhost/\xc3\xa9",
    };
    for (size_t i = 0; i < MS_COUNT(urls); i++) {
        struct ms_error err;
        ck_assert_msg(ms_ingest_check(&(struct ms_ingest_options){.url = urls[i]}, &err) < 0 &&
                          err.kind == MS_ERR_USAGE,
                      "%s", urls[i]);
    }
}
END_TEST

START_TEST(a_url_that_libcurl_refuses_fails_at_once)
{
    static const char *const urls[] = {"http://localhost:port", "http://localhost:65536",
                                       "http://[::1"};
    for (size_t i = 0; i < MS_COUNT(urls); i++) {
        struct ms_ingest_options options = {.url = urls[i], .service = "app"};
        struct ms_error err;
        struct ms_ingest *ingest;
        ck_assert_int_eq(ms_ingest_open(&options, &ingest, &err), -1);
        ck_assert_ptr_nonnull(strstr(err.text, "cannot parse the URL"));
    }
}
END_TEST

START_TEST(only_plain_http_beyond_loopback_exposes_a_secret)
{
    static const struct {
        const char *url;
        bool exposes;
    } cases[] = {
        {.url = "http://localhost:4040"},
        {.url = "http://127.0.0.2/a"},
        {.url = "http://[::1]:4040"},
        {.url = "https://server.invalid"},
        {.url = "HTTP://server.invalid", .exposes = true},
        {.url = "http://127.0.0.1.invalid", .exposes = true},
    };
    setenv(MS_AUTH_VARIABLE, "token", 1);
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        struct ms_ingest_options options = {.url = cases[i].url, .service = "app"};
        struct ms_error err;
        struct ms_ingest *ingest;
        ck_assert_int_eq(ms_ingest_open(&options, &ingest, &err), 0);
        ck_assert_msg(ms_ingest_exposes_secret(ingest) == cases[i].exposes, "%s", cases[i].url);
        ms_ingest_close(ingest);
    }
    unsetenv(MS_AUTH_VARIABLE);
}
END_TEST

START_TEST(the_servers_own_labels_are_usage_errors)
{
    static const char *const labels[] = {"__name__=a", "service_name=a", "pyroscope_spy=a"};
    for (size_t i = 0; i < MS_COUNT(labels); i++) {
        struct ms_ingest_options options = {
            .url = "http://localhost", .labels = {labels[i]}, .label_count = 1};
        struct ms_error err;
        ck_assert_msg(ms_ingest_check(&options, &err) < 0, "%s", labels[i]);
    }
}
END_TEST

Suite *net_suite(void)
{
    return SUITE_OF(
        "net", the_queue_is_bounded_in_count_and_in_bytes, the_route_is_added_once,
        labels_are_escaped, bad_urls_are_usage_errors, a_url_that_libcurl_refuses_fails_at_once,
        only_plain_http_beyond_loopback_exposes_a_secret, the_servers_own_labels_are_usage_errors);
}
