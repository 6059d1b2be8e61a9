#include "table.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

kw_status kw_sqlite_table_init(kw_sqlite_table *table, const kw_sqlite_options *options,
                               kw_error *error) {
    *table = (kw_sqlite_table){.words.dialect = KW_SQL_SQLITE};
    kw_sqlite_options *ours = &table->options;
    kw_status status = kw_options_copy(ours, sizeof *ours, options, "kw_sqlite_options", error);
    kw_sql_options common = {.table = ours->table,
                             .key_column = ours->key_column,
                             .value_expression = ours->value_expression,
                             .row_condition = ours->row_condition,
                             .max_wait = ours->max_wait,
                             .retention = ours->retention};
    if (status == KW_OK) {
        status = kw_sql_options_settle(&common, &table->words, "kw_sqlite_options", error);
    }
    if (status != KW_OK) {
        return status;
    }
    if ((unsigned)ours->binding > KW_SQLITE_BIND_BLOB || ours->reserved_ != 0) {
        return kw_fail(error, KW_ERR_INVALID, "kw_sqlite_options: %s",
                       ours->reserved_ != 0 ? "reserved_ must be zero"
                                            : "binding is not a kw_sqlite_binding");
    }
    ours->retention = common.retention;
    table->name = common.table;
    table->key = common.key_column;
    table->value = common.value_expression;
    table->condition = common.row_condition;
    table->path = kw_sql_optional(&table->words, ours->path);
    if (table->path != NULL && ours->path[0] != '/') {
        char directory[PATH_MAX];
        if (getcwd(directory, sizeof directory) == NULL) {
            return kw_fail(error, KW_ERR_IO, "SQLite %s: no working directory: %s", ours->path,
                           strerror(errno));
        }
        table->path = kw_sql_format(&table->words, NULL, "%s/%s", directory, ours->path);
    }
    return kw_sql_words_check(&table->words, error);
}

void kw_sqlite_table_clear(kw_sqlite_table *table) {
    kw_sql_words_free(&table->words);
}
