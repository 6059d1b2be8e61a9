#include "fixtures.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef struct scene {
    kw_filter *filter;
    int64_t now;
    char expired[512]; /* "name=keys " for each */
} scene;

static int64_t read_time(void *context) {
    return ((scene *)context)->now;
}

static void note_expiry(void *context, const char *name, const kw_filter *period) {
    scene *self = context;
    assert_false(kw_window_exists(self->filter, name));
    const size_t used = strlen(self->expired);
    (void)snprintf(self->expired + used, sizeof self->expired - used, "%s=%d ", name,
                   (int)count_held(period, 0, 100));
}

static void attach(scene *self) {
    kw_window_hooks hooks = KW_WINDOW_HOOKS_INIT;
    hooks.clock = read_time;
    hooks.expired = note_expiry;
    hooks.context = self;
    assert_int_equal(kw_window_set_hooks(self->filter, &hooks, NULL), KW_OK);
}

static int set_up(void **state) {
    static scene self;
    kw_filter_options options = options_for(KW_FILTER_WINDOWED, 0, 1e-6);
    options.name = "seen";
    self = (scene){.filter = open_with(options), .now = SOME_MIDNIGHT};
    attach(&self);
    *state = &self;
    return 0;
}

static int tear_down(void **state) {
    kw_filter_close(((scene *)*state)->filter);
    return 0;
}

static void test_a_key_lives_to_the_end_of_its_last_period(void **state) {
    scene *self = *state;
    self->now += DAY - 1;
    add_key(self->filter, 1);
    self->now = SOME_MIDNIGHT + 3 * DAY - 1;
    assert_true(has_key(self->filter, 1));
    assert_true(kw_window_exists(self->filter, "seen:2031-05-17"));
    self->now++;
    assert_false(has_key(self->filter, 1));
    assert_false(kw_window_exists(self->filter, "seen:2031-05-17"));
    assert_int_equal(describe(self->filter).bytes, 0);
}

static void test_adding_again_prolongs_a_key(void **state) {
    scene *self = *state;
    assert_true(add_key(self->filter, 1));
    self->now += 2 * DAY;
    assert_false(add_key(self->filter, 1));
    self->now += 2 * DAY;
    assert_true(has_key(self->filter, 1));
}

static void test_each_period_expires_once_and_oldest_first(void **state) {
    scene *self = *state;
    for (uint64_t day = 1; day <= 3; day++, self->now += DAY) {
        add_keys(self->filter, 0, day);
    }
    assert_int_equal(kw_window_expire(self->filter, NULL), KW_OK);
    assert_string_equal(self->expired, "seen:2031-05-17=1 ");
    self->now += 100 * DAY;
    add_key(self->filter, 1);
    assert_int_equal(kw_window_expire(self->filter, NULL), KW_OK);
    assert_string_equal(self->expired, "seen:2031-05-17=1 seen:2031-05-18=2 seen:2031-05-19=3 ");
}

static void test_reserve_creates_only_if_absent(void **state) {
    scene *self = *state;
    bool created;
    assert_false(kw_window_exists(self->filter, "seen:2031-05-18"));
    assert_int_equal(kw_window_reserve(self->filter, self->now + DAY, &created, NULL), KW_OK);
    assert_true(created);
    assert_true(kw_window_exists(self->filter, "seen:2031-05-18"));
    assert_false(kw_window_exists(self->filter, "seen:2031-05-17"));

    add_key(self->filter, 1);
    assert_int_equal(kw_window_reserve(self->filter, self->now, &created, NULL), KW_OK);
    assert_false(created);
    assert_true(has_key(self->filter, 1));

    kw_error error;
    assert_int_equal(kw_window_reserve(self->filter, self->now + 2 * DAY, NULL, &error),
                     KW_ERR_INVALID);
    assert_contains(error.message, "seen:2031-05-19");
    assert_int_equal(kw_window_reserve(self->filter, self->now - 3 * DAY, NULL, NULL),
                     KW_ERR_INVALID);

    self->now += 3 * DAY;
    assert_false(has_key(self->filter, 1));
}

static void test_a_clock_that_steps_back_loses_no_key(void **state) {
    scene *self = *state;
    add_key(self->filter, 1);
    self->now -= 10 * DAY;
    add_key(self->filter, 2);
    assert_int_equal(count_held(self->filter, 1, 3), 2);
}

static void test_periods_keep_their_dates_when_loaded(void **state) {
    scene *self = *state;
    add_key(self->filter, 1);
    self->now += DAY;
    add_key(self->filter, 2);
    void *data;
    size_t length;
    assert_int_equal(kw_filter_save_buffer(self->filter, &data, &length, NULL), KW_OK);
    kw_filter_close(self->filter);
    assert_int_equal(kw_filter_load_buffer(&self->filter, data, length, NULL), KW_OK);
    free(data);
    attach(self);
    self->now += 2 * DAY;
    add_key(self->filter, 3);
    assert_string_equal(self->expired, "seen:2031-05-17=1 ");
    assert_int_equal(count_held(self->filter, 1, 4), 2);
}

static void test_names(void **state) {
    (void)state;
    char name[KW_WINDOW_NAME_SIZE];
    const int64_t time = SOME_MIDNIGHT + KW_MINUTES(8 * 60 + 59);
    assert_int_equal(kw_window_name(name, NULL, 0, time, NULL), KW_OK);
    assert_string_equal(name, "window:2031-05-17");
    assert_int_equal(kw_window_name(name, "100%", KW_MINUTES(60), time, NULL), KW_OK);
    assert_string_equal(name, "100%:2031-05-17T08:00:00Z");

    char prefix[202] = "";
    memset(prefix, 'p', 200);
    assert_int_equal(kw_window_name(name, prefix, KW_SECONDS(1), INT64_MAX, NULL), KW_OK);
    assert_string_equal(name + 200, ":2262-04-11T23:47:16Z");
    prefix[200] = 'p';
    assert_int_equal(kw_window_name(name, prefix, 0, time, NULL), KW_ERR_INVALID);
    assert_int_equal(kw_window_name(name, NULL, -DAY, time, NULL), KW_ERR_INVALID);
}

static void test_the_system_clock_is_the_default(void **state) {
    (void)state;
    kw_filter *filter = open_with(options_for(KW_FILTER_WINDOWED, 0, 0.01));
    add_key(filter, 1);
    int64_t now = KW_SECONDS(time(NULL)) + DAY;
    follow_clock(filter, &now);
    assert_true(has_key(filter, 1));
    now += 3 * DAY;
    assert_false(has_key(filter, 1));
    kw_filter_close(filter);
}

static void test_other_kinds_have_no_periods(void **state) {
    (void)state;
    kw_filter *filter = open_kind(KW_FILTER_SCALABLE, 0, 0.01);
    assert_int_equal(kw_window_reserve(filter, 0, NULL, NULL), KW_ERR_UNSUPPORTED);
    assert_int_equal(kw_window_expire(filter, NULL), KW_ERR_UNSUPPORTED);
    assert_false(kw_window_exists(filter, "window:1970-01-01"));
    kw_filter_close(filter);
}

#define in_scene(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        in_scene(test_a_key_lives_to_the_end_of_its_last_period),
        in_scene(test_adding_again_prolongs_a_key),
        in_scene(test_each_period_expires_once_and_oldest_first),
        in_scene(test_reserve_creates_only_if_absent),
        in_scene(test_a_clock_that_steps_back_loses_no_key),
        in_scene(test_periods_keep_their_dates_when_loaded),
        cmocka_unit_test(test_names),
        cmocka_unit_test(test_the_system_clock_is_the_default),
        cmocka_unit_test(test_other_kinds_have_no_periods),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
