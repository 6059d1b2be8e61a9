#include "support/testing.h"

#include <stdio.h>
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

bool test_thread_is_asleep(int thread_id) {
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread_id);
    FILE *file = fopen(text, "re");
    const bool asleep =
        file != NULL && fgets(text, sizeof text, file) != NULL && strrchr(text, ')')[2] == 'S';
    if (file != NULL) {
        fclose(file);
    }
    return asleep;
}
