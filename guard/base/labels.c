#include "base/labels.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LABELS 16
#define MAX_TEXT_BYTES 256
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

static bool is_free_name(const kw_label *labels, size_t index) {
    static const char *const ours[] = {"guard", "state", "le"};
    const char *name = labels[index].name;
    const size_t length = strspn(name, LETTERS "0123456789_");
    bool available = strspn(name, LETTERS) > 0 && name[length] == '\0' && length <= MAX_TEXT_BYTES;
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) {
        available &= strcmp(name, ours[i]) != 0;
    }
    for (size_t i = 0; i < index; i++) {
        available &= strcmp(name, labels[i].name) != 0;
    }
    return available;
}

/* Prometheus rejects the whole page if one value is not UTF-8. */
static bool is_short_utf8(iconv_t converter, const char *value) {
    char original[MAX_TEXT_BYTES + 1];
    char converted[MAX_TEXT_BYTES];
    size_t left = strnlen(value, sizeof original);
    size_t room = sizeof converted;
    char *from = memcpy(original, value, left);
    char *to = converted;
    return iconv(converter, &from, &left, &to, &room) == 0;
}

static char *write_label(char *at, kw_label label) {
    at = stpcpy(stpcpy(stpcpy(at, ","), label.name), "=\"");
    for (const char *character = label.value; *character != '\0'; character++) {
        if (strchr("\\\"\n", *character) != NULL) {
            *at++ = '\\';
        }
        *at++ = (char)(*character == '\n' ? 'n' : *character);
    }
    return stpcpy(at, "\"");
}

static kw_status write_labels(const kw_label *labels, size_t count, iconv_t converter, char *at,
                              kw_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (labels[i].name == NULL || !is_free_name(labels, i)) {
            return kw_fail(error, KW_ERR_INVALID,
                           "a label's name must be a letter and then letters, digits or '_', used "
                           "once, and other than guard, state or le; not \"%s\"",
                           labels[i].name != NULL ? labels[i].name : "");
        }
        if (labels[i].value == NULL || !is_short_utf8(converter, labels[i].value)) {
            return kw_fail(error, KW_ERR_INVALID,
                           "label %s needs a value of up to %d bytes of UTF-8", labels[i].name,
                           MAX_TEXT_BYTES);
        }
        at = write_label(at, labels[i]);
    }
    return KW_OK;
}

kw_status kw_labels_render(const kw_label *labels, size_t count, char **text, kw_error *error) {
    if (count == 0) {
        return KW_OK;
    }
    if (labels == NULL || count > MAX_LABELS) {
        return kw_fail(error, KW_ERR_INVALID, "labels must point to label_count labels, at most %d",
                       MAX_LABELS);
    }
    *text = malloc(count * (sizeof ",=\"\"" + (size_t)3 * MAX_TEXT_BYTES));
    iconv_t converter = *text != NULL ? iconv_open("UTF-8", "UTF-8") : NULL;
    if (*text == NULL || (intptr_t)converter == -1) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for the labels");
    }
    const kw_status status = write_labels(labels, count, converter, *text, error);
    (void)iconv_close(converter);
    return status;
}
