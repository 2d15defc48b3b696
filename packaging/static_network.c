/*
 * Fits Debian's libcurl and libmicrohttpd to a static build, which runs on any distribution and has
 * only the libraries that HTTP needs. packaging/link-static says which are left out.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#include <curl/curl.h>
#include <nss.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "memspy/base/alloc.h"

long ms_static_zero(void);
void ms_static_left_out(void);
CURL *__real_curl_easy_init(void);
CURL *__wrap_curl_easy_init(void);
void __real_curl_easy_reset(CURL *curl);
void __wrap_curl_easy_reset(CURL *curl);

long ms_static_zero(void)
{
    return 0;
}

void ms_static_left_out(void)
{
    fputs("memspy: a library that this static build leaves out was called; this is a bug\n",
          stderr);
    abort();
}

static void set_defaults(CURL *curl)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Alpine, Arch */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* RHEL, Fedora, Amazon Linux */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    };
    for (size_t i = MS_COUNT(bundles); i-- > 0;) {
        if (access(bundles[i], R_OK) == 0)
            curl_easy_setopt(curl, CURLOPT_CAINFO, bundles[i]);
    }
    /* With these, no URL, redirect or proxy can lead libcurl to a library that is left out. */
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    curl_easy_setopt(curl, CURLOPT_SOCKS5_AUTH, CURLAUTH_BASIC);
}

CURL *__wrap_curl_easy_init(void)
{
    /* These two sources are built into glibc. The host's nsswitch.conf may name only others. */
    __nss_configure_lookup("hosts", "files dns");
    CURL *curl = __real_curl_easy_init();
    if (curl)
        set_defaults(curl);
    return curl;
}

void __wrap_curl_easy_reset(CURL *curl)
{
    __real_curl_easy_reset(curl);
    set_defaults(curl);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
