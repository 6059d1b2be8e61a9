/* Every speller must stay within its scratch, and map a canonical key to itself. Text is spelled by
 * a made-up collation with small and capital letters, expansions, and characters without weight. */
#include "mysql/collation.h"
#include "mysql/spelling.h"

#include <assert.h>
#include <string.h>

enum { CHARACTERS = 0x700, MOST_WEIGHTS = 8 };

static kw_my_collation *make_collation(const char *name, bool pads) {
    static uint8_t bytes[CHARACTERS][2 * MOST_WEIGHTS];
    static kw_bytes weights[CHARACTERS];
    for (size_t i = 0; i < CHARACTERS; i++) {
        const size_t count = i < 0x80 || i % 3 == 0 ? 1 : i % (MOST_WEIGHTS + 1);
        for (size_t n = 0; n < count; n++) {
            const size_t letter = count > 1 ? i * (n + 1) % 0x90 : i;
            const size_t weight = letter >= 'A' && letter <= 'Z' ? letter + 32 : letter;
            bytes[i][2 * n] = (uint8_t)(weight >> 8);
            bytes[i][2 * n + 1] = (uint8_t)weight;
        }
        weights[i] = i == 0x100 ? (kw_bytes){NULL, 0} : (kw_bytes){bytes[i], 2 * count};
    }
    kw_my_collation *const collation = kw_my_collation_build(name, weights, CHARACTERS, pads);
    assert(collation != NULL);
    return collation;
}

static void spell_twice(kw_spell_fn *spell, void *context, kw_bytes key) {
    const size_t room =
        (key.length > KW_MAX_KEY_BYTES ? key.length : KW_MAX_KEY_BYTES) + KW_SPELL_SLACK;
    char *const first = malloc(room);
    char *const second = malloc(room);
    kw_bytes canonical;
    kw_bytes again;
    if (spell(context, key, first, &canonical) == KW_OK) {
        assert(spell(context, canonical, second, &again) == KW_OK);
        assert(again.length == canonical.length &&
               memcmp(again.data, canonical.data, again.length) == 0);
    }
    free(first);
    free(second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static kw_my_text_rules rules[2] = {{.most_characters = 2000},
                                        {.most_characters = 9, .is_char = true}};
    const kw_bytes key = {data, size};
    for (size_t i = 0; i < 2; i++) {
        if (rules[i].collation == NULL) {
            rules[i].collation =
                make_collation(i == 0 ? "utf8mb4_unicode_ci" : "utf8mb4_0900_ai_ci", i == 0);
        }
        spell_twice(kw_my_spell_text, &rules[i], key);
    }
    spell_twice(kw_my_spell_integer, NULL, key);
    spell_twice(kw_my_spell_uuid, NULL, key);
    return 0;
}
