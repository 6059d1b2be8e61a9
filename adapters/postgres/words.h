/* Builds SQL from patterns in which <name> stands for a word that was defined earlier. A word's own
 * text is never searched for names, so what users supply stays as it is. */
#ifndef KW_POSTGRES_WORDS_H
#define KW_POSTGRES_WORDS_H

#include <keyweir/base.h>

enum { KW_PG_MAX_WORDS = 48 };

/* Zeroed, it is empty. It owns the texts; names are static. After a failure, later words are empty,
 * so one check at the end is enough. */
typedef struct kw_pg_words {
    struct {
        const char *name;
        char *text;
    } list[KW_PG_MAX_WORDS];
    size_t count;
    bool failed;
} kw_pg_words;

/* Each defines a word and returns its text. A word that only its text is wanted of has no name. */
const char *kw_pg_verbatim(kw_pg_words *words, const char *name, const char *text);
const char *kw_pg_identifier(kw_pg_words *words, const char *name, const char *text);
const char *kw_pg_literal(kw_pg_words *words, const char *name, const char *text);
const char *kw_pg_expand(kw_pg_words *words, const char *name, const char *pattern);

kw_status kw_pg_words_check(const kw_pg_words *words, kw_error *error);
void kw_pg_words_free(kw_pg_words *words);

kw_status kw_pg_out_of_memory(kw_error *error);

#endif
