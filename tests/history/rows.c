#include "rows.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t spell_key(char text[KEY_SIZE], uint32_t key, database_kind database, dice *dice) {
    enum { FORMS = 6 };
    static const char *const forms[][FORMS] = {
        [DATABASE_SQLITE] = {"%u", "00%u", "+%u", " %u ", "%u.0", "%ue0"},
        [DATABASE_SQLITE_NOCASE] = {"item-%u", "ITEM-%u", "Item-%u", "iTEM-%u", "itEm-%u",
                                    "iteM-%u"},
        [DATABASE_POSTGRES] = {"%u", "00%u", "+%u", " %u ", "+0%u", "%u "},
        [DATABASE_MYSQL] = {"%u", "00%u", "+%u", " %u ", "+0%u", "%u "},
        [DATABASE_MYSQL_TEXT] = {"item-%u", "ITEM-%u", "Ítem-%u", "itèm-%u", "item-%u  ",
                                 "iteM-%u "}};
    uint32_t form = one_in(dice, 2) ? 0 : roll(dice, FORMS);
    return (size_t)snprintf(text, KEY_SIZE, forms[database][form], key);
}

uint32_t key_of_spelling(kw_bytes spelling) {
    const unsigned char *text = spelling.data;
    uint32_t key = 0;
    for (size_t i = 0; i < spelling.length; i++) {
        if (isdigit(text[i])) {
            key = key * 10 + (uint32_t)(text[i] - '0');
        } else if (key != 0) {
            break;
        }
    }
    return key;
}

size_t value_of_write(char text[VALUE_SIZE], uint32_t write) {
    size_t length = (size_t)snprintf(text, VALUE_SIZE, "%u:", write);
    size_t padding = 1 + write % 199;
    memset(text + length, 'a' + (int)(write % 26), padding);
    text[length + padding] = '\0';
    return length + padding;
}

uint32_t write_of_value(const char *value, size_t length) {
    if (length == 0) {
        return 0;
    }
    uint32_t write = (uint32_t)strtoul(value, NULL, 10);
    char expected[VALUE_SIZE];
    bool whole = value_of_write(expected, write) == length && memcmp(value, expected, length) == 0;
    return whole ? write : 0;
}
