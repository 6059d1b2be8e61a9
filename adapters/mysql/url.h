/* mysql://[USER[:PASSWORD]@]HOST[:PORT][,HOST[:PORT]...][/DATABASE][?NAME=VALUE[&...]] */
#ifndef KW_MYSQL_URL_H
#define KW_MYSQL_URL_H

#include "common/hosts.h"

enum { KW_MY_MAX_HOSTS = 16 };

/* Each asks for more than the one before. */
typedef enum kw_my_tls {
    KW_MY_TLS_DISABLED,
    KW_MY_TLS_PREFERRED,
    KW_MY_TLS_REQUIRED,
    KW_MY_TLS_VERIFY_CA,
    KW_MY_TLS_VERIFY_IDENTITY
} kw_my_tls;

/* A text that the URL leaves out is empty. */
typedef struct kw_my_url {
    kw_address hosts[KW_MY_MAX_HOSTS];
    size_t host_count;
    kw_my_tls tls;
    char user[400];
    char password[4096]; /* room for the tokens of hosted services */
    char database[256];
    char socket[108];
    char ca[1024];
    char certificate[1024];
    char key[1024];
} kw_my_url;

/* Messages never quote the text, since any part of a malformed URL could be its password. */
kw_status kw_my_url_parse(kw_my_url *url, const char *text, kw_error *error);

#endif
