/* Replies. All text leaves through here, so all of it is valid UTF-8. */
#include "routes.h"

#include <stdlib.h>
#include <string.h>
#include <unistr.h>

/* A copy for the caller to free, or NULL. */
static char *as_utf8(kw_bytes bytes, size_t *length) {
    uint8_t *text = malloc(3 * bytes.length + 1); /* U+FFFD takes three bytes */
    *length = 0;
    for (size_t read = 0; text && read < bytes.length;) {
        ucs4_t character;
        read +=
            (size_t)u8_mbtouc(&character, (const uint8_t *)bytes.data + read, bytes.length - read);
        *length += (size_t)u8_uctomb(text + *length, character, 4);
    }
    return (char *)text;
}

json_t *json_from_bytes(const void *data, size_t length) {
    char *text = as_utf8((kw_bytes){data, length}, &length);
    json_t *string = json_stringn_nocheck(text, length);
    free(text);
    return string;
}

handled reply_text(const request *incoming, unsigned code, const char *type, kw_bytes text,
                   const char *const *headers) {
    size_t length;
    char *body = as_utf8(text, &length);
    struct MHD_Response *response =
        body ? MHD_create_response_from_buffer(length, body, MHD_RESPMEM_MUST_FREE) : NULL;
    if (!response) {
        free(body);
        return MHD_NO;
    }
    bool complete = !type || MHD_add_response_header(response, "Content-Type", type);
    if (code == MHD_HTTP_SERVICE_UNAVAILABLE) {
        complete = complete && MHD_add_response_header(response, "Retry-After", "1");
    }
    for (; headers && headers[0]; headers += 2) {
        complete = complete && MHD_add_response_header(response, headers[0], headers[1]);
    }
    handled result = complete ? MHD_queue_response(incoming->connection, code, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

handled reply_json_text(const request *incoming, unsigned code, kw_bytes json,
                        const char *const *headers) {
    return reply_text(incoming, code, "application/json", json, headers);
}

handled reply_json(const request *incoming, unsigned code, json_t *json,
                   const char *const *headers) {
    char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(9));
    handled result =
        text ? reply_json_text(incoming, code, (kw_bytes){text, strlen(text)}, headers) : MHD_NO;
    free(text);
    json_decref(json);
    return result;
}

handled reply_error(const request *incoming, unsigned code, const char *message) {
    return reply_json(incoming, code,
                      json_pack("{so}", "error", json_from_bytes(message, strlen(message))), NULL);
}

handled reply_failure(const request *incoming, kw_status status, const kw_error *error) {
    unsigned code = MHD_HTTP_INTERNAL_SERVER_ERROR;
    switch (status) {
    case KW_BUSY: code = MHD_HTTP_SERVICE_UNAVAILABLE; break;
    case KW_CONFLICT: code = MHD_HTTP_CONFLICT; break;
    case KW_ERR_INVALID: code = MHD_HTTP_BAD_REQUEST; break;
    case KW_ERR_TIMEOUT: code = MHD_HTTP_GATEWAY_TIMEOUT; break;
    default: break;
    }
    return reply_error(incoming, code, error->message);
}
