/* cmocka, with the headers that it needs first, and what most tests add to it. */
#ifndef TEST_TESTING_H
#define TEST_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <keyweir/base.h>
#include <string.h>

/* Fails with the error's message unless `status` is KW_OK. */
#define assert_ok(status, error) test_assert_ok((status), (error), __FILE__, __LINE__)
#define assert_contains(text, part) test_assert_contains((text), (part), __FILE__, __LINE__)

/* Waits for something that another thread or process is bound to do, and fails after 30 s. */
#define assert_eventually(condition)                                                               \
    for (kw_instant give_up_ = kw_now() + KW_SECONDS(30); !(condition);)                           \
    test_wait_a_moment(give_up_, #condition, __FILE__, __LINE__)

static inline kw_bytes text_bytes(const char *text) {
    return (kw_bytes){text, strlen(text)};
}

void test_assert_ok(kw_status status, const kw_error *error, const char *file, int line);
void test_assert_contains(const char *text, const char *part, const char *file, int line);
void test_wait_a_moment(kw_instant give_up, const char *condition, const char *file, int line);

/* Whether the thread of this process with that gettid is blocked. */
bool test_thread_is_asleep(int thread_id);

#endif
