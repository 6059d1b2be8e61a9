#include "url.h"

#include <stdlib.h>
#include <string.h>

#define SCHEME "memcached://"
#define DEFAULT_PORT 11211
#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"

/* Messages name a server by its place and never quote the URL, which may hold a password. */
static kw_status refuse(kw_error *error, size_t index, const char *fault) {
    return kw_fail(error, KW_ERR_INVALID, "memcached URL: server %zu %s", index + 1, fault);
}

/* 0 if the text does not begin with a host. */
static size_t host_length(const char *text) {
    if (text[0] != '[') {
        return strspn(text, NAME_CHARACTERS);
    }
    const size_t inside = strspn(text + 1, NAME_CHARACTERS ":%");
    return inside > 0 && text[1 + inside] == ']' ? inside + 2 : 0;
}

static bool repeats_an_earlier(const kw_memcached_url *url, const kw_memcached_address *address) {
    for (size_t i = 0; i < url->count; i++) {
        if (url->addresses[i].port == address->port &&
            strcmp(url->addresses[i].host, address->host) == 0) {
            return true;
        }
    }
    return false;
}

/* Adds the address at `*text`, and moves past it. */
static kw_status parse_address(kw_memcached_url *url, const char **text, kw_error *error) {
    kw_memcached_address address = {.port = DEFAULT_PORT};
    const size_t length = host_length(*text);
    if (length == 0 || length >= sizeof address.host) {
        return refuse(error, url->count, "has no valid host");
    }
    /* The name places the server on the hash ring, so every instance must spell it alike. */
    for (size_t i = 0; i < length; i++) {
        const char letter = *(*text)++;
        address.host[i] = (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
    }
    if (**text == ':') {
        const size_t digits = strspn(++*text, DIGITS);
        const unsigned long port = digits > 0 ? strtoul(*text, NULL, 10) : 0;
        if (port == 0 || port > UINT16_MAX) {
            return refuse(error, url->count, "needs a port from 1 to 65535 after its colon");
        }
        address.port = (uint16_t)port;
        *text += digits;
    }
    if (repeats_an_earlier(url, &address)) {
        return refuse(error, url->count, "is listed twice");
    }
    url->addresses[url->count++] = address;
    return KW_OK;
}

kw_status kw_memcached_url_parse(kw_memcached_url *url, const char *text, kw_error *error) {
    url->count = 0;
    if (text == NULL || strncmp(text, SCHEME, strlen(SCHEME)) != 0) {
        return kw_fail(error, KW_ERR_INVALID, "a memcached URL must begin with " SCHEME);
    }
    if (strchr(text, '@') != NULL) {
        return kw_fail(error, KW_ERR_UNSUPPORTED, "a memcached URL takes no user or password");
    }
    for (text += strlen(SCHEME); url->count < KW_MEMCACHED_MOST_SERVERS; text++) {
        const kw_status status = parse_address(url, &text, error);
        if (status != KW_OK || strcmp(text, "") == 0 || strcmp(text, "/") == 0) {
            return status;
        }
        if (*text != ',') {
            return refuse(error, url->count - 1, "is followed by something other than a comma");
        }
    }
    return kw_fail(error, KW_ERR_INVALID, "memcached URL: more than %d servers",
                   KW_MEMCACHED_MOST_SERVERS);
}
