#include "gate/spelling.h"

#include "base/bytes.h"

#include <stdlib.h>

/* Numbers of this many digits always fit. */
#define SAFE_DIGITS 18

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

static bool is_space(char character) {
    return character == ' ' || (character >= '\t' && character <= '\r');
}

bool kw_int64_parse(kw_bytes text, int64_t *number) {
    const char *characters = text.data;
    size_t at = 0;
    size_t end = text.length;
    while (at < end && is_space(characters[at])) {
        at++;
    }
    while (at < end && is_space(characters[end - 1])) {
        end--;
    }
    const bool negative = at < end && characters[at] == '-';
    if (negative || (at < end && characters[at] == '+')) {
        at++;
    }
    if (at == end) {
        return false;
    }
    int64_t negated = 0; /* the negative range is the larger one */
    for (; at < end; at++) {
        if (!is_digit(characters[at]) || __builtin_mul_overflow(negated, 10, &negated) ||
            __builtin_sub_overflow(negated, characters[at] - '0', &negated)) {
            return false;
        }
    }
    *number = negated;
    return negative || !__builtin_sub_overflow(0, negated, number);
}

/* The digits of a number under 10^8, the first in the lowest byte. It is split into halves, pairs
 * and digits, all lanes at once; the factors divide by 100 and by 10. */
static uint64_t eight_digits(uint64_t number) {
    const uint64_t halves = number / 10000 | number % 10000 << 32;
    const uint64_t hundreds = halves * 10486 >> 20 & UINT64_C(0x0000007f0000007f);
    const uint64_t pairs = hundreds | (halves - 100 * hundreds) << 16;
    const uint64_t tens = pairs * 103 >> 10 & UINT64_C(0x000f000f000f000f);
    return tens | (pairs - 10 * tens) << 8;
}

/* A scan formats every key, and snprintf would take longer than the database does. */
kw_bytes kw_int64_format(int64_t number, char *text) {
    char *const end = text + KW_INT64_TEXT_BYTES;
    char *at = end;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    uint64_t digits;
    do {
        digits = eight_digits(rest % 100000000);
        at -= sizeof digits;
        kw_put_u64((uint8_t *)at, digits | '0' * UINT64_C(0x0101010101010101));
        rest /= 100000000;
    } while (rest != 0);
    at += __builtin_ctzll(digits | UINT64_C(1) << 56) / 8; /* past zeros, but not the last digit */
    if (number < 0) {
        *--at = '-';
    }
    return (kw_bytes){at, (size_t)(end - at)};
}

static bool are_eight_digits(const char *characters) {
    const uint64_t each = UINT64_C(0x0101010101010101);
    const uint64_t bytes = kw_get_u64((const uint8_t *)characters);
    /* Below '0' the difference borrows, and above '9' the sum reaches the top bit. */
    return (((bytes - '0' * each) | (bytes + (0x7f - '9') * each)) & 0x80 * each) == 0;
}

static bool is_plain_number(kw_bytes key) {
    const char *characters = key.data;
    if (key.length == 0 || key.length > SAFE_DIGITS || characters[0] == '0') {
        return false;
    }
    if (key.length >= 8) {
        return are_eight_digits(characters) && are_eight_digits(characters + key.length - 8) &&
               (key.length <= 16 || are_eight_digits(characters + 8));
    }
    for (size_t i = 0; i < key.length; i++) {
        if (!is_digit(characters[i])) {
            return false;
        }
    }
    return true;
}

static kw_status spell_int64(void *context, kw_bytes key, char *scratch, kw_bytes *canonical) {
    (void)context;
    int64_t number = 0;
    if (is_plain_number(key)) {
        *canonical = key;
    } else if (kw_int64_parse(key, &number)) {
        *canonical = kw_int64_format(number, scratch);
    } else {
        return KW_ABSENT;
    }
    return KW_OK;
}

static kw_status spell_nocase(void *context, kw_bytes key, char *scratch, kw_bytes *canonical) {
    (void)context;
    const char *characters = key.data;
    for (size_t i = 0; i < key.length; i++) {
        const bool upper = characters[i] >= 'A' && characters[i] <= 'Z';
        scratch[i] = (char)(characters[i] + (upper ? 'a' - 'A' : 0));
    }
    *canonical = (kw_bytes){scratch, key.length};
    return KW_OK;
}

void kw_spelling_choose(kw_source *source) {
    if (source->key_kind == KW_KEY_INT64) {
        source->spell = spell_int64;
    } else if (source->key_kind == KW_KEY_NOCASE) {
        source->spell = spell_nocase;
    }
}

void kw_spelling_describe(kw_status failure, kw_status status, size_t length, kw_error *error) {
    if (status == KW_OK) {
        (void)kw_fail(error, failure, "the key has %zu bytes, and the limit is %d", length,
                      KW_MAX_KEY_BYTES);
    } else {
        (void)kw_fail(error, failure, "spelling the key failed: %s", kw_status_name(status));
    }
}

kw_status kw_spell_stored(const kw_source *source, kw_bytes key, char *scratch, kw_bytes *canonical,
                          kw_error *error) {
    if (source->spell == NULL) {
        *canonical = key;
        return key.length <= KW_MAX_KEY_BYTES ? KW_OK : KW_ABSENT;
    }
    const bool is_long = key.length > KW_MAX_KEY_BYTES;
    char *room = is_long ? malloc(key.length + KW_SPELL_SLACK) : scratch;
    kw_status status =
        room != NULL ? source->spell(source->context, key, room, canonical) : KW_ERR_MEMORY;
    if (status == KW_OK && canonical->length > KW_MAX_KEY_BYTES) {
        status = KW_ABSENT;
    }
    if (is_long) {
        if (status == KW_OK) {
            kw_bytes_copy(scratch, *canonical);
            canonical->data = scratch;
        }
        free(room);
    }
    return status == KW_OK || status == KW_ABSENT ? status : kw_spelling_failed(status, 0, error);
}
