/*
 * Checks the options of --push against what Pyroscope allows in service names, labels and tenants.
 * cli/option_rules.c calls the check, and daemon/uploads.c derives a default service name.
 */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "memspy/base/text.h"
#include "memspy/net/ingest.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define IN_LABEL_NAME LETTERS "_."
#define IN_SERVICE IN_LABEL_NAME "-/"
#define IN_TENANT LETTERS "!-_.*'()"
/* The longest tenant, and the longest service name or label, in bytes. */
#define TENANT_LENGTH_MAX 150
#define TEXT_LENGTH_MAX 1024

static bool is_made_of(const char *text, const char *characters, size_t limit)
{
    return *text && !text[strspn(text, characters)] && strlen(text) <= limit;
}

char *ms_service_name_from(const char *text)
{
    char *name = ms_strndup(text, TENANT_LENGTH_MAX);
    for (char *at = name; *(at += strspn(at, IN_SERVICE));)
        *at = '_';
    return name;
}

/*
 * Finds the usage errors in the URL; ingest.c parses it later, with curl_url. This check does not
 * use libcurl, because a usage error must have the same exit status where that cannot be loaded.
 * curl_url also accepts some URLs that are refused here, such as "http:/host".
 */
static int check_url(const char *url, struct ms_error *err)
{
    const char *host = strncasecmp(url, "https://", 8) == 0  ? url + 8
                       : strncasecmp(url, "http://", 7) == 0 ? url + 7
                                                             : "";
    if (memchr(host, '@', strcspn(host, "/")))
        return ms_fail(
            err, MS_ERR_USAGE,
            "anyone could read a password in the URL of --push; put it in --auth-file or "
            "in " MS_AUTH_VARIABLE);
    bool is_plain = *host && *host != '/' && *host != ':';
    for (const char *at = host; *at; at++)
        is_plain &= isgraph((unsigned char)*at) && !strchr("?#", *at);
    return is_plain
               ? 0
               : ms_fail(err, MS_ERR_USAGE,
                         "--push takes the http:// or https:// URL of a server, without a query");
}

static int check_label(const struct ms_ingest_options *options, size_t number, struct ms_error *err)
{
    const char *label = options->labels[number];
    size_t length = strspn(label, IN_LABEL_NAME);
    if (!length || label[length] != '=' || isdigit((unsigned char)*label) ||
        ms_starts_with(label, "__"))
        return ms_fail(
            err, MS_ERR_USAGE,
            "--label takes NAME=VALUE, with a name of letters, digits, _ and ., not '%s'", label);
    const char *value = label + length + 1;
    ms_autofree char *escaped = ms_escape(value, ",{}");
    if (!*value || strcmp(escaped, value) != 0 || strlen(label) > TEXT_LENGTH_MAX)
        return ms_fail(
            err, MS_ERR_USAGE,
            "the label %.*s needs a short value with no comma, brace or control character",
            (int)length, label);
    if (ms_starts_with(label, "service_name="))
        return ms_fail(err, MS_ERR_USAGE, "give service_name with --service");
    if (ms_starts_with(label, "pyroscope_spy="))
        return ms_fail(err, MS_ERR_USAGE, "Pyroscope sets the label pyroscope_spy itself");
    for (size_t i = 0; i < number; i++) {
        if (strncmp(options->labels[i], label, length + 1) == 0)
            return ms_fail(err, MS_ERR_USAGE, "the label %.*s is given twice", (int)length, label);
    }
    return 0;
}

int ms_ingest_check(const struct ms_ingest_options *options, struct ms_error *err)
{
    if (options->service && !is_made_of(options->service, IN_SERVICE, TEXT_LENGTH_MAX))
        return ms_fail(err, MS_ERR_USAGE, "--service takes letters, digits and _ . - /, not '%s'",
                       options->service);
    if (options->tenant && !is_made_of(options->tenant, IN_TENANT, TENANT_LENGTH_MAX))
        return ms_fail(err, MS_ERR_USAGE,
                       "--tenant takes up to 150 letters, digits and ! - _ . * ' ( ), not '%s'",
                       options->tenant);
    for (size_t i = 0; i < options->label_count; i++) {
        if (check_label(options, i, err) < 0)
            return -1;
    }
    return check_url(options->url, err);
}
