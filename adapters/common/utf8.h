/* Strict UTF-8, for adapters that must know what a server or a Java client makes of a key. */
#ifndef KW_COMMON_UTF8_H
#define KW_COMMON_UTF8_H

#include <keyweir/base.h>

/* Reads the character that starts `text`, of which at least one byte is available. Returns its
 * length, or 0 for what RFC 3629 forbids. */
static inline size_t kw_utf8_read(const uint8_t *text, size_t available, uint32_t *point) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *point = text[0];
    if (*point < 0x80) {
        return 1;
    }
    const size_t length = *point >= 0xf0 ? 4 : *point >= 0xe0 ? 3 : 2;
    if (*point < 0xc0 || *point > 0xf4 || length > available) {
        return 0;
    }
    *point &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        *point = *point << 6 | (text[i] & 0x3fU);
    }
    const bool surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < least[length] || *point > 0x10ffff || surrogate ? 0 : length;
}

#endif
