#include "url.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_PORT = 3306 };

static kw_status refuse(kw_error *error, const char *fault) {
    return kw_fail(error, KW_ERR_INVALID, "the MySQL URL %s", fault);
}

/* Decodes the `length` bytes at `text`, which may hold % escapes. */
static kw_status decode(char *to, size_t size, const char *text, size_t length, const char *part,
                        kw_error *error) {
    size_t used = 0;
    for (size_t i = 0; i < length; i++, used++) {
        if (used + 1 == size) {
            return kw_fail(error, KW_ERR_INVALID, "the MySQL URL's %s is longer than %zu bytes",
                           part, size - 1);
        }
        to[used] = text[i];
        if (text[i] == '%') {
            char digits[3] = {0};
            memcpy(digits, text + i + 1, length - i > 2 ? 2 : 0);
            const bool is_hex = strspn(digits, "0123456789abcdefABCDEF") == 2;
            to[used] = (char)(is_hex ? strtol(digits, NULL, 16) : 0);
            i += 2;
        }
        if (to[used] == '\0') {
            return kw_fail(error, KW_ERR_INVALID,
                           "the MySQL URL's %s has a bad %% escape; write %% itself as %%25", part);
        }
    }
    to[used] = '\0';
    return KW_OK;
}

#define DECODE(field, text, length, part) decode(field, sizeof(field), text, length, part, error)

static kw_status parse_login(kw_my_url *url, const char *text, size_t length, kw_error *error) {
    const size_t user = strcspn(text, ":") < length ? strcspn(text, ":") : length;
    const kw_status status = DECODE(url->user, text, user, "user");
    return status != KW_OK || user == length
               ? status
               : DECODE(url->password, text + user + 1, length - user - 1, "password");
}

static kw_status choose_tls(kw_my_url *url, const char *mode, kw_error *error) {
    static const char *const modes[] = {"DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA",
                                        "VERIFY_IDENTITY"};
    url->tls = url->ca[0] != '\0' ? KW_MY_TLS_VERIFY_IDENTITY : KW_MY_TLS_PREFERRED;
    bool known = mode[0] == '\0';
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (strcasecmp(mode, modes[i]) == 0) {
            url->tls = (kw_my_tls)i;
            known = true;
        }
    }
    if (!known) {
        return refuse(error, "has an ssl-mode that is none of DISABLED, PREFERRED, REQUIRED, "
                             "VERIFY_CA and VERIFY_IDENTITY");
    }
    return url->tls == KW_MY_TLS_VERIFY_CA && url->ca[0] == '\0'
               ? refuse(error, "needs ssl-ca for ssl-mode=VERIFY_CA")
               : KW_OK;
}

/* `text` is empty, or begins with the question mark. */
static kw_status parse_parameters(kw_my_url *url, const char *text, kw_error *error) {
    char mode[32] = "";
    const struct {
        const char *name;
        char *value;
        size_t size;
    } known[] = {{"ssl-mode", mode, sizeof mode},
                 {"ssl-ca", url->ca, sizeof url->ca},
                 {"ssl-cert", url->certificate, sizeof url->certificate},
                 {"ssl-key", url->key, sizeof url->key},
                 {"socket", url->socket, sizeof url->socket}};
    const size_t count = sizeof known / sizeof *known;
    kw_status status = KW_OK;
    while (status == KW_OK && *text++ != '\0') {
        const size_t name = strcspn(text, "=&");
        size_t i = 0;
        while (i < count &&
               (strlen(known[i].name) != name || memcmp(known[i].name, text, name) != 0)) {
            i++;
        }
        if (i == count || text[name] != '=') {
            return refuse(error, "takes only ssl-mode, ssl-ca, ssl-cert, ssl-key and socket after "
                                 "the ?, each with a value");
        }
        text += name + 1;
        const size_t length = strcspn(text, "&");
        status = decode(known[i].value, known[i].size, text, length, known[i].name, error);
        text += length;
    }
    return status == KW_OK ? choose_tls(url, mode, error) : status;
}

kw_status kw_my_url_parse(kw_my_url *url, const char *text, kw_error *error) {
    memset(url, 0, sizeof *url);
    const char *rest = kw_url_after_scheme(text, "mysql://");
    rest = rest != NULL ? rest : kw_url_after_scheme(text, "mariadb://");
    if (rest == NULL) {
        return refuse(error, "must begin with mysql:// or mariadb://");
    }
    /* The login ends at the last @, so that a password with an unescaped @, / or ? is never taken
     * for a host, which other messages do quote. */
    const char *login_end = strrchr(rest, '@');
    kw_status status = KW_OK;
    if (login_end != NULL) {
        status = parse_login(url, rest, (size_t)(login_end - rest), error);
        rest = login_end + 1;
    }
    kw_host_list list = {.addresses = url->hosts, .capacity = KW_MY_MAX_HOSTS};
    kw_bytes tail = {rest, strlen(rest)};
    if (status == KW_OK) {
        status = kw_hosts_parse(&list, &tail, DEFAULT_PORT, "the MySQL URL", error);
    }
    if (status != KW_OK) {
        return status;
    }
    url->host_count = list.count;
    rest = tail.data;
    rest += *rest == '/';
    const size_t length = strcspn(rest, "?");
    status = DECODE(url->database, rest, length, "database");
    return status == KW_OK ? parse_parameters(url, rest + length, error) : status;
}
