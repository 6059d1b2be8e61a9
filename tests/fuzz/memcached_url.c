/* Parses memcached URLs. One that is accepted must mean the same once it is spelt out again, since
 * the names of the servers decide where keys go. */
#include "memcached/url.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *spell(const kw_memcached_url *url) {
    char *text;
    size_t length;
    FILE *const stream = open_memstream(&text, &length);
    assert(stream != NULL);
    for (size_t i = 0; i < url->count; i++) {
        char name[KW_MEMCACHED_NAME_SIZE];
        (void)fprintf(stream, "%s%s:%d", i == 0 ? "memcached://" : ",",
                      kw_memcached_name(name, &url->addresses[i]), url->addresses[i].port);
    }
    assert(fclose(stream) == 0);
    return text;
}

static void check_round_trip(const kw_memcached_url *url) {
    char *const text = spell(url);
    kw_memcached_url again;
    assert(kw_memcached_url_parse(&again, text, NULL) == KW_OK);
    assert(again.count == url->count);
    for (size_t i = 0; i < url->count; i++) {
        assert(strcmp(again.addresses[i].host, url->addresses[i].host) == 0);
        assert(again.addresses[i].port == url->addresses[i].port);
    }
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    char *const text = strndup((const char *)data, length);
    assert(text != NULL);
    kw_memcached_url url;
    kw_error error;
    if (kw_memcached_url_parse(&url, text, &error) == KW_OK) {
        check_round_trip(&url);
    } else {
        assert(strstr(error.message, "memcached URL") != NULL);
    }
    free(text);
    return 0;
}
