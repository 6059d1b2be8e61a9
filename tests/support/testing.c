#include "support/testing.h"

#include <unistd.h>

void test_assert_ok(kw_status status, const kw_error *error, const char *file, int line) {
    if (status != KW_OK) {
        print_error("%s: %s\n", kw_status_name(status),
                    error != NULL && status < 0 ? error->message : "");
        _fail(file, line);
    }
}

void test_assert_contains(const char *text, const char *part, const char *file, int line) {
    if (strstr(text, part) == NULL) {
        print_error("\"%s\" does not contain \"%s\"\n", text, part);
        _fail(file, line);
    }
}

void test_wait_a_moment(kw_instant give_up, const char *condition, const char *file, int line) {
    if (kw_now() > give_up) {
        print_error("never became true: %s\n", condition);
        _fail(file, line);
    }
    usleep(500);
}
