#include "base/errors.h"

#include <stdarg.h>
#include <stdio.h>

const char *kw_status_name(kw_status status) {
    switch (status) {
    case KW_OK: return "ok";
    case KW_ABSENT: return "absent";
    case KW_BUSY: return "busy";
    case KW_WOULD_BLOCK: return "would block";
    case KW_CONFLICT: return "conflict";
    case KW_ERR_INVALID: return "invalid argument";
    case KW_ERR_MEMORY: return "out of memory";
    case KW_ERR_TIMEOUT: return "timeout";
    case KW_ERR_IO: return "I/O error";
    case KW_ERR_CANCELLED: return "cancelled";
    case KW_ERR_CORRUPT: return "damaged data";
    case KW_ERR_UNSUPPORTED: return "unsupported";
    case KW_ERR_MISUSE: return "misuse";
    case KW_ERR_PUBLISH: return "not published";
    case KW_ERR_FULL: return "filter full";
    case KW_ERR_LOST: return "filter lost";
    }
    return "unknown status";
}

kw_status kw_fail(kw_error *error, kw_status status, const char *format, ...) {
    if (error == NULL) {
        return status;
    }
    /* Formatted apart, because an argument may be the message that is being replaced. */
    char text[KW_MESSAGE_SIZE] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* Messages quote keys and servers, and end up in logs: neither may start a new line there. */
    size_t length = 0;
    for (; text[length] != '\0'; length++) {
        const unsigned char byte = (unsigned char)text[length];
        error->message[length] = (char)(byte < 0x20 || byte == 0x7f ? ' ' : byte);
    }
    while (length > 0 && error->message[length - 1] == ' ') {
        length--;
    }
    error->message[length] = '\0';
    error->status = status;
    return status;
}

kw_status kw_callback_failed(kw_error *error, kw_status status, const char *what) {
    error->message[KW_MESSAGE_SIZE - 1] = '\0';
    return kw_fail(error, status < 0 ? status : KW_ERR_IO, "%s failed: %s", what,
                   error->message[0] != '\0' ? error->message : kw_status_name(status));
}
