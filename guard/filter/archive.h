/* An archive is a file or a buffer being saved or loaded: a header, a body of 64-bit numbers,
 * and a checksum. docs/filter-format.md describes it. */
#ifndef KW_FILTER_ARCHIVE_H
#define KW_FILTER_ARCHIVE_H

#include "filter/table.h"

/* An archive remembers its first failure. After one, writes do nothing and reads give zeros, so a
 * body needs no check after each field. */
typedef struct kw_archive kw_archive;

typedef enum kw_content { KW_CONTENT_FILTER = 1, KW_CONTENT_TOPK = 2 } kw_content;

typedef void (*kw_body_writer)(const void *object, kw_archive *archive);
/* What it leaves in `result` is the caller's to free, even if loading fails. */
typedef kw_status (*kw_body_reader)(void *result, kw_archive *archive, kw_error *error);

kw_status kw_save_file(kw_content content, kw_body_writer write_body, const void *object,
                       const char *path, kw_error *error);
kw_status kw_save_buffer(kw_content content, kw_body_writer write_body, const void *object,
                         void **data, size_t *length, kw_error *error);

/* These verify the checksum before `read_body` sees anything. */
kw_status kw_load_file(kw_content content, kw_body_reader read_body, void *result, const char *path,
                       kw_error *error);
kw_status kw_load_buffer(kw_content content, kw_body_reader read_body, void *result, kw_bytes data,
                         kw_error *error);

void kw_archive_put(kw_archive *archive, uint64_t number);
void kw_archive_put_bytes(kw_archive *archive, kw_bytes bytes);
/* Other threads may be writing to the table. */
void kw_archive_put_table(kw_archive *archive, const kw_table *table);

uint64_t kw_archive_get(kw_archive *archive);
void kw_archive_get_bytes(kw_archive *archive, void *bytes, size_t length);
void kw_archive_get_table(kw_archive *archive, kw_table *table);

/* The bytes of the body still unread. A reader checks a size against it before allocating. */
uint64_t kw_archive_left(const kw_archive *archive);

/* Fails with KW_ERR_CORRUPT, saying that `what` is impossible. */
kw_status kw_archive_refuse(const char *what, kw_error *error);

#endif
