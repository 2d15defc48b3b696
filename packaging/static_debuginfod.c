/*
 * A static build's own `debuginfod-find debuginfo BUILD_ID`, since libdebuginfod has no archive to
 * link. src/native/debuginfod.c runs it where the host has none, and kills it at the deadline. It
 * shares the cache of elfutils' client.
 */
#include <curl/curl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/alloc.h"

/* A server that is down must leave time for the next one. */
#define CONNECT_SECONDS 5L
#define REDIRECTS_MAX 6L

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The caller frees the result. */
static char *cache_folder(const char *build_id)
{
    if (variable("DEBUGINFOD_CACHE_PATH"))
        return ms_format("%s/%s", variable("DEBUGINFOD_CACHE_PATH"), build_id);
    if (variable("XDG_CACHE_HOME"))
        return ms_format("%s/debuginfod_client/%s", variable("XDG_CACHE_HOME"), build_id);
    return ms_format("%s/.cache/debuginfod_client/%s", variable("HOME") ?: "", build_id);
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
}

static bool download(const char *url, FILE *file)
{
    CURL *curl = curl_easy_init();
    if (!curl)
        return false;
    if (variable("SSL_CERT_FILE"))
        curl_easy_setopt(curl, CURLOPT_CAINFO, variable("SSL_CERT_FILE"));
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "memspy/" MS_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, REDIRECTS_MAX);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, file);
    long status = 0;
    if (curl_easy_perform(curl) == CURLE_OK)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    return status == 200 && fflush(file) == 0 && ftell(file) > 0;
}

static bool fetch(const char *url, const char *path)
{
    ms_autofree char *draft = ms_format("%s.XXXXXX", path);
    int fd = mkstemp(draft);
    if (fd < 0)
        return false;
    FILE *file = fdopen(fd, "w");
    if (!file)
        ms_out_of_memory();
    bool is_whole = download(url, file) && rename(draft, path) == 0;
    fclose(file);
    if (!is_whole)
        unlink(draft);
    return is_whole;
}

static int find_debug_file(const char *build_id)
{
    ms_autofree char *folder = cache_folder(build_id);
    ms_autofree char *path = ms_format("%s/debuginfo", folder);
    ms_autofree char *servers = ms_strdup(variable("DEBUGINFOD_URLS") ?: "");
    /* elfutils' client leaves an empty file where no server had an answer. */
    struct stat cached;
    bool is_found = stat(path, &cached) == 0 && cached.st_size > 0;
    make_parents(path);
    for (char *rest = servers, *server; !is_found && (server = strsep(&rest, " "));) {
        if (!*server)
            continue;
        const char *slash = server[strlen(server) - 1] == '/' ? "" : "/";
        ms_autofree char *url = ms_format("%s%sbuildid/%s/debuginfo", server, slash, build_id);
        is_found = fetch(url, path);
    }
    if (!is_found) {
        rmdir(folder);
        return EXIT_FAILURE;
    }
    puts(path);
    return EXIT_SUCCESS;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv);

int __wrap_main(int argc, char **argv)
{
    bool is_client = argc == 3 && strcmp(argv[0], "debuginfod-find") == 0;
    return is_client ? find_debug_file(argv[2]) : __real_main(argc, argv);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
