#include "filter/stream.h"

#include "base/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MAGIC UINT64_C(0x0a1a0a0d46574b89) /* "\x89KWF\r\n\x1a\n": text-mode copies mangle it */
#define VERSION 1U
#define NUMBER_BYTES sizeof(uint64_t)
#define HEADER_BYTES (3 * NUMBER_BYTES)
#define CHUNK_WORDS 2048U

struct kw_stream {
    XXH3_state_t checksum;                            /* of all that has passed so far */
    int file;                                         /* or -1, for a buffer */
    int (*append)(kw_stream *stream, kw_bytes bytes); /* gives an errno value */
    uint8_t *written;                                 /* the buffer being filled, and its size */
    size_t room;
    const uint8_t *source; /* the buffer being read */
    uint64_t position;
    uint64_t end; /* when reading: where the checksum starts */
    int failure;  /* an errno value; ENODATA for reading past the end */
};

static void rewind_stream(kw_stream *stream) {
    stream->position = 0;
    (void)XXH3_64bits_reset(&stream->checksum);
}

static kw_status fail_with_errno(int number, kw_error *error) {
    char text[128];
    return kw_fail(error, number == ENOMEM ? KW_ERR_MEMORY : KW_ERR_IO, "%s",
                   strerror_r(number, text, sizeof text));
}

/* Puts what was being done in front of a failure's message. */
static kw_status explain(kw_status status, const char *verb, const char *subject, kw_error *error) {
    if (status == KW_OK || error == NULL) {
        return status;
    }
    return kw_fail(error, status, "cannot %s %.300s: %s", verb, subject, error->message);
}

/* Writing */

static int append_to_file(kw_stream *stream, kw_bytes bytes) {
    for (size_t done = 0; done < bytes.length;) {
        const ssize_t more = TEMP_FAILURE_RETRY(
            write(stream->file, (const uint8_t *)bytes.data + done, bytes.length - done));
        if (more < 0) {
            return errno;
        }
        done += (size_t)more;
    }
    return 0;
}

static int append_to_buffer(kw_stream *stream, kw_bytes bytes) {
    const size_t needed = (size_t)stream->position + bytes.length;
    if (needed > stream->room) {
        uint8_t *const grown = realloc(stream->written, needed + needed / 2);
        if (grown == NULL) {
            return ENOMEM;
        }
        stream->written = grown;
        stream->room = needed + needed / 2;
    }
    kw_bytes_copy(stream->written + stream->position, bytes);
    return 0;
}

void kw_stream_put_bytes(kw_stream *stream, kw_bytes bytes) {
    if (stream->failure == 0) {
        stream->failure = stream->append(stream, bytes);
        stream->position += bytes.length;
        (void)XXH3_64bits_update(&stream->checksum, bytes.data, bytes.length);
    }
}

void kw_stream_put(kw_stream *stream, uint64_t number) {
    uint8_t stored[NUMBER_BYTES];
    kw_put_u64(stored, number);
    kw_stream_put_bytes(stream, (kw_bytes){stored, sizeof stored});
}

/* Goes through a copy, so that the checksum covers what is written even while the table changes. */
void kw_stream_put_table(kw_stream *stream, const kw_table *table) {
    uint64_t chunk[CHUNK_WORDS];
    for (size_t done = 0; done < table->count && stream->failure == 0; done += CHUNK_WORDS) {
        const size_t count = table->count - done < CHUNK_WORDS ? table->count - done : CHUNK_WORDS;
        for (size_t i = 0; i < count; i++) {
            chunk[i] = htole64(kw_word_read(&table->words[done + i]));
        }
        kw_stream_put_bytes(stream, (kw_bytes){chunk, count * NUMBER_BYTES});
    }
}

static void write_whole(kw_stream *stream, kw_content content, kw_body_writer write_body,
                        const void *object) {
    rewind_stream(stream);
    kw_stream_put(stream, MAGIC);
    kw_stream_put(stream, VERSION);
    kw_stream_put(stream, content);
    write_body(object, stream);
    kw_stream_put(stream, XXH3_64bits_digest(&stream->checksum));
}

/* Makes a rename last through a power cut. The file is whole either way, so failure is no error. */
static void sync_folder_of(char *path) {
    const int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        (void)fsync(folder);
        (void)close(folder);
    }
}

/* Closes the draft, and puts it in place of `path` or deletes it. Gives an errno value. */
static int finish_draft(const kw_stream *stream, char *draft, const char *path) {
    int failure = stream->failure;
    if (failure == 0 && fsync(stream->file) != 0) {
        failure = errno;
    }
    if (close(stream->file) != 0 && failure == 0) {
        failure = errno;
    }
    if (failure == 0 && rename(draft, path) != 0) {
        failure = errno;
    }
    if (failure == 0) {
        sync_folder_of(draft);
    } else {
        (void)unlink(draft);
    }
    return failure;
}

kw_status kw_save_file(kw_content content, kw_body_writer write_body, const void *object,
                       const char *path, kw_error *error) {
    if (path == NULL || path[0] == '\0') {
        return kw_fail(error, KW_ERR_INVALID, "a path to save to is required");
    }
    char draft[PATH_MAX];
    int failure = ENAMETOOLONG;
    if (snprintf(draft, sizeof draft, "%s.XXXXXX", path) < (int)sizeof draft) {
        kw_stream stream = {.file = mkostemp(draft, O_CLOEXEC), .append = append_to_file};
        failure = errno;
        if (stream.file >= 0) {
            write_whole(&stream, content, write_body, object);
            failure = finish_draft(&stream, draft, path);
        }
    }
    return failure == 0 ? KW_OK : explain(fail_with_errno(failure, error), "save", path, error);
}

kw_status kw_save_buffer(kw_content content, kw_body_writer write_body, const void *object,
                         void **data, size_t *length, kw_error *error) {
    *data = NULL;
    *length = 0;
    kw_stream stream = {.file = -1, .append = append_to_buffer};
    write_whole(&stream, content, write_body, object);
    if (stream.failure != 0) {
        free(stream.written);
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a buffer to save to");
    }
    *data = stream.written;
    *length = (size_t)stream.position;
    return KW_OK;
}

/* Reading */

static int fetch(const kw_stream *stream, uint64_t position, uint8_t *place, size_t length) {
    if (stream->file < 0) {
        kw_bytes_copy(place, (kw_bytes){stream->source + position, length});
        return 0;
    }
    while (length > 0) {
        const ssize_t done =
            TEMP_FAILURE_RETRY(pread(stream->file, place, length, (off_t)position));
        if (done <= 0) {
            return done < 0 ? errno : ENODATA;
        }
        place += done;
        position += (uint64_t)done;
        length -= (size_t)done;
    }
    return 0;
}

uint64_t kw_stream_left(const kw_stream *stream) {
    return stream->failure == 0 ? stream->end - stream->position : 0;
}

void kw_stream_get_bytes(kw_stream *stream, void *bytes, size_t length) {
    if (stream->failure == 0) {
        stream->failure = length <= kw_stream_left(stream)
                              ? fetch(stream, stream->position, bytes, length)
                              : ENODATA;
    }
    if (stream->failure != 0) {
        memset(bytes, 0, length);
        return;
    }
    (void)XXH3_64bits_update(&stream->checksum, bytes, length);
    stream->position += length;
}

uint64_t kw_stream_get(kw_stream *stream) {
    uint8_t stored[NUMBER_BYTES] = {0};
    kw_stream_get_bytes(stream, stored, sizeof stored);
    return kw_get_u64(stored);
}

void kw_stream_get_table(kw_stream *stream, kw_table *table) {
    kw_stream_get_bytes(stream, table->words, table->count * NUMBER_BYTES);
    for (size_t i = 0; i < table->count; i++) {
        table->words[i] = le64toh(table->words[i]);
    }
}

kw_status kw_stream_refuse(const char *what, kw_error *error) {
    return kw_fail(error, KW_ERR_CORRUPT, "it is damaged: it has an impossible %s", what);
}

static kw_status read_header(kw_stream *stream, kw_content content, kw_error *error) {
    if (kw_stream_get(stream) != MAGIC) {
        return kw_fail(error, KW_ERR_CORRUPT, "it is not in keyweir's filter format");
    }
    const uint64_t version = kw_stream_get(stream);
    if (version != VERSION) {
        return kw_fail(error, KW_ERR_UNSUPPORTED,
                       "its format is version %" PRIu64 ", and keyweir %s reads version %u",
                       version, kw_version(), VERSION);
    }
    if (kw_stream_get(stream) != content) {
        return kw_fail(error, KW_ERR_CORRUPT, "it does not hold a %s",
                       content == KW_CONTENT_FILTER ? "filter" : "Top-K sketch");
    }
    return KW_OK;
}

static kw_status skip_body(void *result, kw_stream *stream, kw_error *error) {
    (void)result;
    (void)error;
    uint64_t chunk[CHUNK_WORDS];
    for (uint64_t left = kw_stream_left(stream); left > 0; left = kw_stream_left(stream)) {
        kw_stream_get_bytes(stream, chunk, left < sizeof chunk ? (size_t)left : sizeof chunk);
    }
    return KW_OK;
}

static kw_status read_checksum(kw_stream *stream, kw_error *error) {
    if (kw_stream_left(stream) > 0) {
        return kw_stream_refuse("length", error);
    }
    uint8_t stored[NUMBER_BYTES] = {0};
    if (stream->failure == 0) {
        stream->failure = fetch(stream, stream->end, stored, sizeof stored);
    }
    if (kw_get_u64(stored) != XXH3_64bits_digest(&stream->checksum)) {
        return kw_fail(error, KW_ERR_CORRUPT, "it is damaged or cut short: its checksum is wrong");
    }
    return KW_OK;
}

static kw_status read_once(kw_stream *stream, kw_content content, kw_body_reader read_body,
                           void *result, kw_error *error) {
    rewind_stream(stream);
    kw_status status = read_header(stream, content, error);
    if (status == KW_OK) {
        status = read_body(result, stream, error);
    }
    if (status == KW_OK) {
        status = read_checksum(stream, error);
    }
    /* The zeros that follow a failed read cause other complaints; this is the real one. */
    if (stream->failure == ENODATA) {
        return kw_stream_refuse("length", error);
    }
    return stream->failure != 0 ? fail_with_errno(stream->failure, error) : status;
}

/* The first pass allocates nothing. The second checks the sum again, as a file can change. */
static kw_status read_twice(kw_stream *stream, uint64_t length, kw_content content,
                            kw_body_reader read_body, void *result, kw_error *error) {
    if (length < HEADER_BYTES + NUMBER_BYTES) {
        return kw_fail(error, KW_ERR_CORRUPT, "it is too short, at %" PRIu64 " bytes", length);
    }
    stream->end = length - NUMBER_BYTES;
    const kw_status status = read_once(stream, content, skip_body, NULL, error);
    return status == KW_OK ? read_once(stream, content, read_body, result, error) : status;
}

kw_status kw_load_file(kw_content content, kw_body_reader read_body, void *result, const char *path,
                       kw_error *error) {
    if (path == NULL || path[0] == '\0') {
        return kw_fail(error, KW_ERR_INVALID, "a path to load from is required");
    }
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    kw_stream stream = {.file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat facts;
    kw_status status;
    if (stream.file < 0 && errno == ENOENT) {
        status = kw_fail(error, KW_ABSENT, "there is no such file");
    } else if (stream.file < 0 || fstat(stream.file, &facts) != 0) {
        status = fail_with_errno(errno, error);
    } else if (!S_ISREG(facts.st_mode)) {
        status = kw_fail(error, KW_ERR_IO, "it is not a regular file");
    } else {
        status = read_twice(&stream, (uint64_t)facts.st_size, content, read_body, result, error);
    }
    if (stream.file >= 0) {
        (void)close(stream.file);
    }
    return explain(status, "load", path, error);
}

kw_status kw_load_buffer(kw_content content, kw_body_reader read_body, void *result, kw_bytes data,
                         kw_error *error) {
    kw_stream stream = {.file = -1, .source = data.data};
    return explain(read_twice(&stream, data.length, content, read_body, result, error), "load",
                   "the buffer", error);
}
