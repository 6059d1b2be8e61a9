#include "table.h"

#include <errno.h>
#include <limits.h>
#include <sqlite3.h>
#include <string.h>
#include <unistd.h>

static bool is_given(const char *text) {
    return text != NULL && text[0] != '\0';
}

static const char *find_fault(const kw_sqlite_options *options) {
    if (!is_given(options->table)) {
        return "table is required";
    }
    if (!is_given(options->key_column)) {
        return "key_column is required";
    }
    if (options->retention < 0) {
        return "retention must not be negative";
    }
    if (options->max_wait < 0) {
        return "max_wait must not be negative";
    }
    if ((unsigned)options->binding > KW_SQLITE_BIND_BLOB) {
        return "binding is not a kw_sqlite_binding";
    }
    return options->reserved_ != 0 ? "reserved_ must be zero" : NULL;
}

/* Moves a string from the caller's options into a copy. False if memory ran out. */
static bool take_text(char **copy, const char **text, const char *prefix) {
    bool given = is_given(*text);
    *copy = given ? sqlite3_mprintf("%s%s", prefix, *text) : NULL;
    *text = NULL;
    return !given || *copy != NULL;
}

static bool take_name(char **copy, const char **name) {
    bool taken = take_text(copy, name, "");
    for (char *letter = *copy; letter != NULL && *letter != '\0'; letter++) {
        *letter = kw_sqlite_lower(*letter);
    }
    return taken;
}

kw_status kw_sqlite_table_init(kw_sqlite_table *table, const kw_sqlite_options *options,
                               kw_error *error) {
    *table = (kw_sqlite_table){0};
    kw_sqlite_options *ours = &table->options;
    kw_status status = kw_options_copy(ours, sizeof *ours, options, "kw_sqlite_options", error);
    if (status != KW_OK) {
        return status;
    }
    const char *fault = find_fault(ours);
    if (fault != NULL) {
        return kw_fail(error, KW_ERR_INVALID, "kw_sqlite_options: %s", fault);
    }
    if (ours->retention == 0) {
        ours->retention = KW_MINUTES(60);
    }

    char directory[PATH_MAX + 1] = "";
    if (is_given(ours->path) && ours->path[0] != '/') {
        if (getcwd(directory, PATH_MAX) == NULL) {
            return kw_fail(error, KW_ERR_IO, "SQLite %s: no working directory: %s", ours->path,
                           strerror(errno));
        }
        directory[strlen(directory)] = '/';
    }
    bool copied = take_text(&table->path, &ours->path, directory) &&
                  take_name(&table->name, &ours->table) &&
                  take_name(&table->key, &ours->key_column) &&
                  take_text(&table->value, &ours->value_expression, "") &&
                  take_text(&table->condition, &ours->row_condition, "");
    return copied ? KW_OK : kw_sqlite_out_of_memory(error);
}

void kw_sqlite_table_clear(kw_sqlite_table *table) {
    sqlite3_free(table->path);
    sqlite3_free(table->name);
    sqlite3_free(table->key);
    sqlite3_free(table->value);
    sqlite3_free(table->condition);
}
