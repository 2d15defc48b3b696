#include "memspy/net/ingest.h"

/* libcurl's type checks are macros, which do not work on calls through function pointers. */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/net/library.h"
#include "memspy/net/secret.h"

/*
 * Timeouts for connecting and for a whole request, so that a silent server cannot stall the queue.
 */
#define CONNECT_SECONDS 5L
#define REQUEST_SECONDS 15L
/* The bytes of a response that are kept. Pyroscope gives its reason after a list of the labels. */
#define ANSWER_SIZE_KEPT 600
/* A response of more bytes than this is aborted, so that an endless one is not read. */
#define ANSWER_SIZE_MAX ((size_t)1 << 20)
#define BEARER "Bearer "
#define ROUTE "/ingest"

#undef curl_easy_setopt
#undef curl_easy_getinfo
/* clang-format off */
#define FUNCTIONS(X) \
    X(curl_easy_init) X(curl_easy_reset) X(curl_easy_setopt) X(curl_easy_perform) \
    X(curl_easy_getinfo) X(curl_easy_strerror) X(curl_easy_cleanup) X(curl_slist_append) \
    X(curl_slist_free_all) X(curl_url) X(curl_url_set) X(curl_url_get) X(curl_url_cleanup) \
    X(curl_free)
/* clang-format on */

static struct {
    FUNCTIONS(MS_LIBRARY_MEMBER)
} api;

struct ms_ingest {
    CURL *curl;
    char *url; /* complete except for the from and until parameters */
    char *tenant;
    char *auth_file;
    char *ca_file;
    bool exposes_secret;
};

/* The state of one request, for libcurl's callbacks. */
struct exchange {
    const _Atomic uint64_t *deadline;
    char answer[ANSWER_SIZE_KEPT + 1];
    size_t answer_size;
    char error[CURL_ERROR_SIZE];
};

/* Returns a part that every parsed URL has, or the whole URL. The caller frees it. */
static char *url_part(CURLU *url, CURLUPart part)
{
    char *text;
    if (api.curl_url_get(url, part, &text, 0) != CURLUE_OK)
        ms_out_of_memory();
    char *copy = ms_strdup(text);
    api.curl_free(text);
    return copy;
}

/* Ends the path of @url with ROUTE, unless the user already has. */
static bool add_route(CURLU *url)
{
    ms_autofree char *prefix = url_part(url, CURLUPART_PATH);
    while (ms_ends_with(prefix, "/"))
        prefix[strlen(prefix) - 1] = '\0';
    ms_autofree char *path = ms_format("%s%s", prefix, ms_ends_with(prefix, ROUTE) ? "" : ROUTE);
    return api.curl_url_set(url, CURLUPART_PATH, path, 0) == CURLUE_OK;
}

/* Appends a NAME=VALUE @parameter to the query. libcurl escapes all of it but the first "=". */
static bool add_parameter(CURLU *url, const char *parameter)
{
    return api.curl_url_set(url, CURLUPART_QUERY, parameter, CURLU_APPENDQUERY | CURLU_URLENCODE) ==
           CURLUE_OK;
}

/* Returns "name=SERVICE{LABEL,LABEL}", unescaped. The caller frees it. */
static char *name_parameter(const struct ms_ingest_options *options)
{
    ms_buffer text = {0};
    ms_buffer_add_format(&text, "name=%s{", options->service);
    for (size_t i = 0; i < options->label_count; i++)
        ms_buffer_add_format(&text, "%s%s", i ? "," : "", options->labels[i]);
    ms_buffer_add_text(&text, "}");
    ms_vec_push(&text, '\0');
    return (char *)text.items;
}

/* Returns the URL for requests, without their dates, or NULL if libcurl refuses it. */
static CURLU *build_url(const struct ms_ingest_options *options)
{
    ms_autofree char *name = name_parameter(options);
    CURLU *url = api.curl_url();
    if (!url)
        ms_out_of_memory();
    if (api.curl_url_set(url, CURLUPART_URL, options->url, 0) == CURLUE_OK && add_route(url) &&
        add_parameter(url, "format=pprof") && add_parameter(url, "spyName=memspy") &&
        add_parameter(url, name))
        return url;
    api.curl_url_cleanup(url);
    return NULL;
}

/* Whether a request to @url would leave this machine unencrypted. */
static bool crosses_network_in_clear(CURLU *url)
{
    ms_autofree char *scheme = url_part(url, CURLUPART_SCHEME);
    ms_autofree char *host = url_part(url, CURLUPART_HOST);
    bool is_loopback = strcmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
                       (ms_starts_with(host, "127.") && !host[strspn(host, "0123456789.")]);
    return strcmp(scheme, "http") == 0 && !is_loopback;
}

/*
 * Makes @path absolute, because a daemon changes its working folder. Symbolic links are not
 * resolved, since rotating a secret may change them.
 */
static char *absolute_path(const char *path)
{
    ms_autofree char *folder = path && *path != '/' ? getcwd(NULL, 0) : NULL;
    return folder ? ms_format("%s/%s", folder, path) : path ? ms_strdup(path) : NULL;
}

int ms_ingest_open(const struct ms_ingest_options *options, struct ms_ingest **ret,
                   struct ms_error *err)
{
    static const struct ms_library_function functions[] = {FUNCTIONS(MS_LIBRARY_FUNCTION)};
    static const struct ms_library library = {.option = "--push",
                                              .package = "libcurl4",
                                              .files = {"libcurl.so.4", "libcurl-gnutls.so.4"},
                                              .functions = functions,
                                              .count = MS_COUNT(functions)};
    const char *ca_file = options->ca_file ?: getenv("SSL_CERT_FILE");
    ms_autofree char *secret = NULL;
    if (options->ca_file && access(ca_file, R_OK) < 0)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot read %s: %s", ca_file, strerror(errno));
    if (ms_library_load(&library, (void **)&api, err) < 0 ||
        ms_secret_read(options->auth_file, MS_AUTH_VARIABLE, &secret, err) < 0)
        return -1;
    CURL *curl = api.curl_easy_init();
    if (!curl)
        return ms_fail(err, MS_ERR_SYSTEM, "libcurl cannot start");
    CURLU *url = build_url(options);
    if (!url) {
        api.curl_easy_cleanup(curl);
        return ms_fail(err, MS_ERR_SYSTEM,
                       "libcurl cannot parse the URL of --push; check its host and port");
    }
    *ret = ms_alloc(sizeof(**ret));
    **ret = (struct ms_ingest){.curl = curl,
                               .url = url_part(url, CURLUPART_URL),
                               .tenant = options->tenant ? ms_strdup(options->tenant) : NULL,
                               .auth_file = absolute_path(options->auth_file),
                               .ca_file = absolute_path(ca_file && *ca_file ? ca_file : NULL),
                               .exposes_secret = secret && crosses_network_in_clear(url)};
    api.curl_url_cleanup(url);
    return 0;
}

void ms_ingest_close(struct ms_ingest *ingest)
{
    if (!ingest)
        return;
    api.curl_easy_cleanup(ingest->curl);
    free(ingest->url);
    free(ingest->tenant);
    free(ingest->auth_file);
    free(ingest->ca_file);
    free(ingest);
}

bool ms_ingest_exposes_secret(const struct ms_ingest *ingest)
{
    return ingest->exposes_secret;
}

static size_t keep_answer(const char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    size_t kept = MS_MIN(exchange->answer_size, ANSWER_SIZE_KEPT);
    memcpy(exchange->answer + kept, bytes, MS_MIN(size * count, ANSWER_SIZE_KEPT - kept));
    exchange->answer_size += size * count;
    return exchange->answer_size > ANSWER_SIZE_MAX ? 0 : size * count;
}

static int is_past_deadline(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                            curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return ms_now() >= *((struct exchange *)context)->deadline;
}

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
    ms_autofree char *line = ms_format("%s:%s%s", name, *value ? " " : "", value);
    *headers = api.curl_slist_append(*headers, line);
    if (!*headers)
        ms_out_of_memory();
}

/* Sets libcurl's options for one request. Returns the headers, to be freed after the request. */
static struct curl_slist *prepare_request(const struct ms_ingest *ingest, struct ms_upload upload,
                                          const char *secret, struct exchange *exchange)
{
    CURL *curl = ingest->curl;
    uint64_t from = upload.from / MS_SECOND;
    ms_autofree char *url = ms_format("%s&from=%" PRIu64 "&until=%" PRIu64, ingest->url, from,
                                      MS_MAX(upload.until / MS_SECOND, from + 1));
    struct curl_slist *headers = NULL;
    api.curl_easy_reset(curl);
    add_header(&headers, "Content-Type", "application/octet-stream");
    add_header(&headers, "Expect", "");
    if (ingest->tenant)
        add_header(&headers, "X-Scope-OrgID", ingest->tenant);
    if (secret && !ms_starts_with(secret, BEARER) && strchr(secret, ':')) {
        api.curl_easy_setopt(curl, CURLOPT_USERPWD, secret);
    } else if (secret) {
        ms_autofree char *value =
            ms_format("%s%s", ms_starts_with(secret, BEARER) ? "" : BEARER, secret);
        add_header(&headers, "Authorization", value);
    }
    if (ingest->ca_file)
        api.curl_easy_setopt(curl, CURLOPT_CAINFO, ingest->ca_file);
    api.curl_easy_setopt(curl, CURLOPT_URL, url);
    api.curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    api.curl_easy_setopt(curl, CURLOPT_USERAGENT, "memspy/" MS_VERSION);
    api.curl_easy_setopt(curl, CURLOPT_POSTFIELDS, upload.pprof.data);
    api.curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)upload.pprof.size);
    api.curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    api.curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    api.curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    api.curl_easy_setopt(curl, CURLOPT_TIMEOUT, REQUEST_SECONDS);
    api.curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->error);
    api.curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    api.curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    api.curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    api.curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_past_deadline);
    api.curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
    return headers;
}

/*
 * Whether a request that got the HTTP @status is worth retrying: a credential can be corrected, and
 * a server can recover. A redirect is not followed, and counts as a refusal. Pyroscope answers 422
 * both for a profile that is at fault and for a failure of its own, such as a storage node that is
 * down. Only the text of the first has the code invalid_argument.
 */
static bool may_succeed_later(long status, const char *answer)
{
    return status < 200 || status >= 500 || status == 401 || status == 403 || status == 408 ||
           status == 429 || (status == 422 && !strstr(answer, "invalid_argument: "));
}

struct ms_ingest_outcome ms_ingest_send(struct ms_ingest *ingest, struct ms_upload upload,
                                        const _Atomic uint64_t *deadline)
{
    struct ms_ingest_outcome outcome = {.kind = MS_INGEST_LATER};
    struct exchange exchange = {.deadline = deadline};
    ms_autofree char *secret = NULL;
    if (ms_secret_read(ingest->auth_file, MS_AUTH_VARIABLE, &secret, &outcome.problem) < 0)
        return outcome;
    struct curl_slist *headers = prepare_request(ingest, upload, secret, &exchange);
    CURLcode result = api.curl_easy_perform(ingest->curl);
    long status = 0;
    curl_off_t retry_after = 0;
    api.curl_easy_getinfo(ingest->curl, CURLINFO_RESPONSE_CODE, &status);
    api.curl_easy_getinfo(ingest->curl, CURLINFO_RETRY_AFTER, &retry_after);
    api.curl_easy_reset(ingest->curl);
    api.curl_slist_free_all(headers);

    exchange.answer[strcspn(exchange.answer, "\r\n")] = '\0';
    if (status / 100 == 2)
        outcome.kind = MS_INGEST_TAKEN;
    else if (status >= 200)
        ms_error_set(&outcome.problem, MS_ERR_SYSTEM, "the server answered %ld%s%s", status,
                     *exchange.answer ? ": " : "", exchange.answer);
    else
        ms_error_set(&outcome.problem, MS_ERR_SYSTEM, "%s",
                     *exchange.error ? exchange.error : api.curl_easy_strerror(result));
    if (outcome.kind != MS_INGEST_TAKEN && !may_succeed_later(status, exchange.answer))
        outcome.kind = MS_INGEST_REFUSED;
    outcome.retry_after = (uint64_t)MS_MIN(MS_MAX(retry_after, 0), INT32_MAX) * MS_SECOND;
    return outcome;
}
