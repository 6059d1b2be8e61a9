#include "url.h"

#include <stdio.h>
#include <string.h>

#define SCHEME "memcached://"
#define DEFAULT_PORT 11211

kw_status kw_memcached_url_parse(kw_memcached_url *url, const char *text, kw_error *error) {
    text = kw_url_after_scheme(text, SCHEME);
    if (text == NULL) {
        return kw_fail(error, KW_ERR_INVALID, "a memcached URL must begin with " SCHEME);
    }
    if (strchr(text, '@') != NULL) {
        return kw_fail(error, KW_ERR_UNSUPPORTED, "a memcached URL takes no user or password");
    }
    kw_host_list list = {url->addresses, KW_MEMCACHED_MOST_SERVERS, 0};
    kw_bytes rest = {text, strlen(text)};
    const kw_status status = kw_hosts_parse(&list, &rest, DEFAULT_PORT, "the memcached URL", error);
    url->count = list.count;
    if (status == KW_OK && rest.length > 0 && strcmp(rest.data, "/") != 0) {
        return kw_fail(error, KW_ERR_INVALID, "a memcached URL takes no path or query");
    }
    return status;
}

const char *kw_memcached_name(char name[KW_MEMCACHED_NAME_SIZE], const kw_address *address) {
    (void)snprintf(name, KW_MEMCACHED_NAME_SIZE, strchr(address->host, ':') != NULL ? "[%s]" : "%s",
                   address->host);
    return name;
}
