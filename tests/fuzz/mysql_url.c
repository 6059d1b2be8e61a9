/* Parses MySQL URLs. What is accepted is whole, and a refusal names the URL without quoting it. */
#include "mysql/url.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    char *const text = strndup((const char *)data, length);
    assert(text != NULL);
    kw_my_url url;
    kw_error error;
    if (kw_my_url_parse(&url, text, &error) == KW_OK) {
        assert(url.host_count >= 1 && url.host_count <= KW_MY_MAX_HOSTS);
        assert(strlen(url.user) + strlen(url.password) + strlen(url.database) < length);
        assert(strlen(url.socket) < sizeof url.socket);
        assert(url.tls != KW_MY_TLS_VERIFY_CA || url.ca[0] != '\0');
    } else {
        assert(strncmp(error.message, "the MySQL URL", strlen("the MySQL URL")) == 0);
        assert(strchr(error.message, '@') == NULL);
    }
    free(text);
    return 0;
}
