#include "gate/spelling.h"

#include <stdlib.h>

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
        if (!kw_is_digit(characters[at]) || __builtin_mul_overflow(negated, 10, &negated) ||
            __builtin_sub_overflow(negated, characters[at] - '0', &negated)) {
            return false;
        }
    }
    *number = negated;
    return negative || !__builtin_sub_overflow(0, negated, number);
}

static kw_status spell_int64(void *context, kw_bytes key, char *scratch, kw_bytes *canonical) {
    (void)context;
    int64_t number = 0;
    if (kw_decimal_is_plain(key)) {
        *canonical = key;
    } else if (kw_int64_parse(key, &number)) {
        *canonical = kw_decimal_signed(number, scratch);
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
