/* The demo checks its own claims; this checks that it does, and that it tidies up. */
#include "harness.h"

#include <sys/stat.h>

static const char *run_demo(int exit_code, const char *service) {
    const char *scratch = test_directory();
    const char *output = run(exit_code, LIST("env", text("KEYWEIR_DEMO_SERVICE=%s", service),
                                             text("TMPDIR=%s", scratch), DEMO));
    assert_string_equal(run(0, LIST("ls", "-A", scratch)), "");
    return output;
}

static void it_shows_each_step(void **state) {
    (void)state;
    const char *output = run_demo(0, SERVICE);
    assert_contains(output, "bitmap, which holds 1000000 ids");
    assert_contains(output, "Bloom filter: junk");
    assert_contains(output, "20000 without the filter");
    assert_contains(output, "after a rebuild");
    assert_contains(output, "\"name\":\"From the shell\"");
}

static void it_fails_when_the_filter_does_not_do_its_job(void **state) {
    (void)state;
    const char *leaky = new_path("leaky-service");
    FILE *script = fopen(leaky, "w");
    fputs("#!/bin/sh\nexec '" SERVICE "' \"$@\" --error-rate 0.5\n", script);
    fclose(script);
    chmod(leaky, 0700);
    assert_contains(run_demo(1, leaky), "too much junk");
}

static void serve_passes_its_flags_on(void **state) {
    (void)state;
    assert_contains(run(2, LIST("env", text("KEYWEIR_DEMO_SERVICE=%s", SERVICE), DEMO, "serve",
                                "--mode", "a b")),
                    "--mode \"a b\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_shows_each_step),
        cmocka_unit_test(it_fails_when_the_filter_does_not_do_its_job),
        cmocka_unit_test(serve_passes_its_flags_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
