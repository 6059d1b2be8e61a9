#include "words.h"

#include <stdlib.h>
#include <string.h>

/* Defines a word with room for `length` bytes, all NUL so far. */
static char *add(kw_pg_words *words, const char *name, size_t length) {
    char *text = words->failed || words->count == KW_PG_MAX_WORDS ? NULL : calloc(length + 1, 1);
    if (text == NULL) {
        words->failed = true;
        return NULL;
    }
    words->list[words->count].name = name;
    words->list[words->count++].text = text;
    return text;
}

const char *kw_pg_verbatim(kw_pg_words *words, const char *name, const char *text) {
    char *copy = add(words, name, strlen(text));
    return copy == NULL ? "" : memcpy(copy, text, strlen(text) + 1);
}

/* Puts `text` between two `mark`s, doubling each of its bytes that is in `doubled`. */
static void quote(char *out, const char *text, char mark, const char *doubled) {
    *out++ = mark;
    for (; *text != '\0'; text++) {
        if (strchr(doubled, *text) != NULL) {
            *out++ = *text;
        }
        *out++ = *text;
    }
    *out = mark;
}

const char *kw_pg_identifier(kw_pg_words *words, const char *name, const char *text) {
    char *quoted = add(words, name, 2 * strlen(text) + 2);
    if (quoted == NULL) {
        return "";
    }
    quote(quoted, text, '"', "\"");
    return quoted;
}

/* The E form reads the same whatever standard_conforming_strings says. */
const char *kw_pg_literal(kw_pg_words *words, const char *name, const char *text) {
    char *quoted = add(words, name, 2 * strlen(text) + 3);
    if (quoted == NULL) {
        return "";
    }
    quoted[0] = 'E';
    quote(quoted + 1, text, '\'', "'\\");
    return quoted;
}

/* Consumes a <name> and returns its text, or else one byte. */
static kw_bytes next_piece(const kw_pg_words *words, const char **pattern) {
    const char *start = (*pattern)++;
    for (size_t i = 0; *start == '<' && i < words->count; i++) {
        const char *name = words->list[i].name;
        const size_t length = name == NULL ? 0 : strlen(name);
        if (length > 0 && strncmp(start + 1, name, length) == 0 && start[length + 1] == '>') {
            *pattern += length + 1;
            return (kw_bytes){words->list[i].text, strlen(words->list[i].text)};
        }
    }
    return (kw_bytes){start, 1};
}

const char *kw_pg_expand(kw_pg_words *words, const char *name, const char *pattern) {
    size_t length = 0;
    for (const char *rest = pattern; *rest != '\0';) {
        length += next_piece(words, &rest).length;
    }
    char *text = add(words, name, length);
    if (text == NULL) {
        return "";
    }
    for (char *end = text; *pattern != '\0';) {
        const kw_bytes piece = next_piece(words, &pattern);
        end = mempcpy(end, piece.data, piece.length);
    }
    return text;
}

kw_status kw_pg_out_of_memory(kw_error *error) {
    kw_fail(error, KW_ERR_MEMORY, "out of memory in the PostgreSQL adapter");
    return KW_ERR_MEMORY;
}

kw_status kw_pg_words_check(const kw_pg_words *words, kw_error *error) {
    return words->failed ? kw_pg_out_of_memory(error) : KW_OK;
}

void kw_pg_words_free(kw_pg_words *words) {
    while (words->count > 0) {
        free(words->list[--words->count].text);
    }
}
