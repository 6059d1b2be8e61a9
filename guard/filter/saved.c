/* The body of a saved filter: a note, then one record, which may hold the records of its parts. */
#include "filter/for_gate.h"
#include "filter/kinds.h"

#include <stdlib.h>

typedef struct saving {
    const kw_filter *filter;
    kw_bytes note;
} saving;

typedef struct loading {
    kw_filter *filter;
    void *note;
    size_t note_length;
} loading;

void kw_shape_write(const kw_shape *shape, kw_archive *archive) {
    kw_archive_put(archive, shape->capacity);
    kw_archive_put_double(archive, shape->error_rate);
    kw_archive_put(archive, shape->cells);
    kw_archive_put(archive, shape->probes);
}

kw_status kw_shape_read(kw_shape *shape, kw_filter_kind kind, kw_archive *archive,
                        kw_error *error) {
    *shape = (kw_shape){.kind = kind, .capacity = kw_archive_get(archive)};
    shape->error_rate = kw_archive_get_double(archive);
    shape->cells = kw_archive_get(archive);
    const uint64_t probes = kw_archive_get(archive);
    shape->probes = (uint32_t)probes;
    if (shape->probes != probes || !kw_shape_is_sound(shape) ||
        kw_words_for(kw_shape_bits(shape)) > kw_archive_left(archive) / sizeof(uint64_t)) {
        return kw_archive_refuse("size or rate", error);
    }
    return KW_OK;
}

void kw_filter_write(const kw_filter *filter, kw_archive *archive) {
    kw_archive_put(archive, filter->shape.kind);
    kw_archive_put(archive, filter->hasher.seed);
    kw_shape_write(&filter->shape, archive);
    if (filter->kind->write != NULL) {
        filter->kind->write(filter, archive);
    } else {
        kw_archive_put_table(archive, &filter->table);
    }
}

/* Reads what follows a record's kind and seed. It may leave a filter even when it fails. */
static kw_status read_record(kw_filter **filter, kw_filter_kind kind, uint64_t seed,
                             kw_archive *archive, kw_error *error) {
    kw_shape shape;
    kw_status status = kw_shape_read(&shape, kind, archive, error);
    if (status == KW_OK) {
        status = kw_filter_make(filter, &shape, seed, error);
    }
    if (status != KW_OK) {
        return status;
    }
    if ((*filter)->kind->read != NULL) {
        return (*filter)->kind->read(*filter, archive, error);
    }
    kw_archive_get_table(archive, &(*filter)->table);
    return KW_OK;
}

kw_status kw_filter_read_part(kw_filter **part, const kw_filter *whole, kw_filter_kind kind,
                              kw_archive *archive, kw_error *error) {
    if (kw_archive_get(archive) != kind || kw_archive_get(archive) != whole->hasher.seed) {
        return kw_archive_refuse("part", error);
    }
    return read_record(part, kind, whole->hasher.seed, archive, error);
}

kw_status kw_filter_read(kw_filter **filter, kw_archive *archive, kw_error *error) {
    const uint64_t kind = kw_archive_get(archive);
    const uint64_t seed = kw_archive_get(archive);
    if (kw_kind_of(kind) == NULL) {
        return kw_fail(error, KW_ERR_UNSUPPORTED, "it holds a kind of filter that keyweir %s lacks",
                       kw_version());
    }
    return read_record(filter, (kw_filter_kind)kind, seed, archive, error);
}

static void write_body(const void *object, kw_archive *archive) {
    const saving *const saved = object;
    kw_archive_put_note(archive, saved->note);
    kw_filter_write(saved->filter, archive);
}

static kw_status read_body(void *result, kw_archive *archive, kw_error *error) {
    loading *const loaded = result;
    const kw_status status =
        kw_archive_get_note(archive, &loaded->note, &loaded->note_length, error);
    return status == KW_OK ? kw_filter_read(&loaded->filter, archive, error) : status;
}

/* Hands over the filter if loading went well, and frees the rest. */
static kw_status hand_over(kw_filter **filter, loading *loaded, kw_status status) {
    free(loaded->note);
    if (status != KW_OK) {
        kw_filter_close(loaded->filter);
    }
    *filter = status == KW_OK ? loaded->filter : NULL;
    return status;
}

kw_status kw_filter_save_noted(const kw_filter *filter, kw_bytes note, const char *path,
                               kw_error *error) {
    return kw_save_file(KW_CONTENT_FILTER, write_body, &(saving){filter, note}, path, error);
}

kw_status kw_filter_save(const kw_filter *filter, const char *path, kw_error *error) {
    return kw_filter_save_noted(filter, (kw_bytes){0}, path, error);
}

kw_status kw_filter_save_buffer(const kw_filter *filter, void **data, size_t *length,
                                kw_error *error) {
    return kw_save_buffer(KW_CONTENT_FILTER, write_body, &(saving){.filter = filter}, data, length,
                          error);
}

kw_status kw_filter_load_noted(kw_filter **filter, void **note, size_t *note_length,
                               const char *path, kw_error *error) {
    loading loaded = {0};
    kw_status status = kw_load_file(KW_CONTENT_FILTER, read_body, &loaded, path, error);
    if (status == KW_OK && loaded.filter->shape.kind != KW_FILTER_BLOCKED) {
        status = kw_fail(error, KW_ERR_CORRUPT, "%s holds a %s filter, not a blocked one", path,
                         loaded.filter->kind->name);
    }
    *note = NULL;
    *note_length = 0;
    if (status == KW_OK) {
        *note = loaded.note;
        *note_length = loaded.note_length;
        loaded.note = NULL;
    }
    return hand_over(filter, &loaded, status);
}

kw_status kw_filter_load(kw_filter **filter, const char *path, kw_error *error) {
    loading loaded = {0};
    const kw_status status = kw_load_file(KW_CONTENT_FILTER, read_body, &loaded, path, error);
    return hand_over(filter, &loaded, status);
}

kw_status kw_filter_load_buffer(kw_filter **filter, const void *data, size_t length,
                                kw_error *error) {
    loading loaded = {0};
    const kw_status status =
        kw_load_buffer(KW_CONTENT_FILTER, read_body, &loaded, (kw_bytes){data, length}, error);
    return hand_over(filter, &loaded, status);
}
