/* Any text is a URL within its limits, or gets a message that quotes none of it. */
#include "redis/url.h"

#include <assert.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static kw_redis_url url;
    char *text = strndup((const char *)data, size);
    kw_error error;
    if (kw_redis_url_parse(&url, text, &error) == KW_OK) {
        assert(url.host_count >= 1 && url.host_count <= KW_REDIS_MAX_HOSTS);
        assert(url.layout != KW_REDIS_STANDALONE || url.host_count == 1);
        assert((url.layout == KW_REDIS_SENTINEL) == (url.group[0] != '\0'));
        for (size_t i = 0; i < url.host_count; i++) {
            assert((url.hosts[i].port == 0) == (url.hosts[i].host[0] == '/'));
            assert(url.hosts[i].port == 0 || strchr(url.hosts[i].host, '@') == NULL);
        }
    } else {
        assert(strpbrk(error.message, "@~^") == NULL); /* the library's own words have none */
    }
    free(text);
    return 0;
}
