/* How the checker's numbered keys and writes look in the table. */
#ifndef HISTORY_ROWS_H
#define HISTORY_ROWS_H

#include "backends.h"
#include "dice.h"

enum { KEY_SIZE = 32, VALUE_SIZE = 256 };

/* One of the spellings that this database takes for the key. Returns its length. */
size_t spell_key(char text[KEY_SIZE], uint32_t key, database_kind database, dice *dice);
/* The reverse. Keys start at 1. */
uint32_t key_of_spelling(kw_bytes spelling);

/* Values differ in length and in content, so that one cut short or mixed up is nobody's. */
size_t value_of_write(char text[VALUE_SIZE], uint32_t write);
/* The reverse, for bytes that a NUL follows: 0 unless they are exactly some write's value. */
uint32_t write_of_value(const char *value, size_t length);

#endif
