/* The live page's files, which the build compiles into the service. */
#include "routes.h"

#include <string.h>

typedef struct page_file {
    const char *name;
    const char *text;
} page_file;

static const page_file files[] = {
#include "page_files.inc"
};

static const char *type_of(const char *name) {
    const char *extension = strrchr(name, '.');
    if (strcmp(extension, ".js") == 0) {
        return "text/javascript; charset=utf-8";
    }
    return strcmp(extension, ".css") == 0 ? "text/css; charset=utf-8" : "text/html; charset=utf-8";
}

static handled reply_file(const request *incoming, const char *name) {
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        if (strcmp(name, files[i].name) == 0) {
            return reply_text(incoming, MHD_HTTP_OK, type_of(name),
                              (kw_bytes){files[i].text, strlen(files[i].text)},
                              HEADERS("Content-Security-Policy",
                                      "default-src 'none'; script-src 'self'; style-src 'self'; "
                                      "img-src data:; connect-src 'self'; frame-ancestors 'none'"));
        }
    }
    return reply_error(incoming, MHD_HTTP_NOT_FOUND, "no such route");
}

handled get_page(const request *incoming) {
    return reply_file(incoming, "index.html");
}

handled get_page_file(const request *incoming) {
    return reply_file(incoming, incoming->id.data);
}
