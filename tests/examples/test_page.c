/* The live page in headless Chromium, driven over WebDriver. */
#include "harness.h"

#include <unistd.h>

#define MARKUP "<img src=x onerror=document.title=1>"

static test_server *service;
static test_server *driver;
static const char *session = "";

/* Releases `parameters`. */
static json_t *command(const char *path, json_t *parameters) {
    char *body = json_dumps(parameters, 0);
    reply answer = post(driver, text("/session%s%s", session, path), body);
    free(body);
    json_decref(parameters);
    return json_object_get(assert_reply(answer, 200, "").json, "value");
}

static const char *evaluate(const char *expression) {
    return json_string_value(
        command("/execute/sync",
                json_pack("{sss[]}", "script", text("return String(%s)", expression), "args")));
}

static bool holds(const char *expression) {
    return strcmp(evaluate(expression), "true") == 0;
}

static bool shows(const char *selector, const char *part) {
    return strstr(evaluate(text("document.querySelector('%s').innerText", selector)), part);
}

static void act(const char *selector, const char *action, json_t *parameters) {
    json_t *found =
        command("/element", json_pack("{ssss}", "using", "css selector", "value", selector));
    const char *element = json_string_value(json_object_iter_value(json_object_iter(found)));
    command(text("/element/%s/%s", element, action), parameters);
}

static void click(const char *selector) {
    act(selector, "click", json_object());
}

static void type(const char *selector, const char *keys) {
    act(selector, "clear", json_object());
    act(selector, "value", json_pack("{ss}", "text", keys));
}

static void visit(const char *url) {
    command("/url", json_pack("{ss}", "url", url));
}

static int open_browser(void **state) {
    (void)state;
    const char *db = new_path("shop.db");
    sql(db, "CREATE TABLE products(id TEXT PRIMARY KEY, name TEXT, price_cents INTEGER)");
    service =
        service_start(LIST("--db", db, "--seed", "100", "--error-rate", "1e-9", "--max-lag", "1m"));
    int port = test_free_port();
    driver = test_program_start(LIST("chromedriver", text("--port=%d", port)), port);

    /* Over a pipe, the browser ends when its driver does. */
    json_t *flags =
        json_pack("[sssssssss]", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                  "--disable-background-networking", "--disable-component-update", "--disable-sync",
                  "--remote-debugging-pipe", text("--user-data-dir=%s", test_directory()));
    if (geteuid() == 0) {
        json_array_append_new(flags, json_string("--no-sandbox"));
    }
    json_t *opened = command("", json_pack("{s{s{s{so}}}}", "capabilities", "alwaysMatch",
                                           "goog:chromeOptions", "args", flags));
    session = text("/%s", json_string_value(json_object_get(opened, "sessionId")));
    visit(service->url);
    return 0;
}

static int close_browser(void **state) {
    (void)state;
    delete_at(driver, text("/session%s", session));
    test_server_stop(driver);
    return 0;
}

static void it_loads_with_no_error_and_no_outside_asset(void **state) {
    (void)state;
    assert_eventually(shows("#trust", "is trusted") && shows("#keys", "100"));
    assert_true(holds("performance.getEntriesByType('resource')"
                      ".every(each => each.name.startsWith(location.origin))"));
    assert_int_equal(json_array_size(command("/se/log", json_pack("{ss}", "type", "browser"))), 0);
}

static void send_junk_and_expect(const char *layer, const char *verdict) {
    long long before = figure(service, "lookups");
    click("#junk");
    assert_eventually(holds("!document.getElementById('junk').disabled"));
    assert_int_equal(figure(service, "lookups") - before, 5000);
    assert_eventually(shows("#verdict", verdict));
    assert_eventually(holds(text("document.querySelector('%s b').innerText != '0'", layer)));
}

static void junk_ends_at_the_filter_or_without_it_at_the_database(void **state) {
    (void)state;
    send_junk_and_expect("#filter", "0 of the last ");
    assert_int_equal(figure(service, "database_loads"), 0);

    click("[data-mode=off]");
    assert_eventually(shows("[aria-pressed=true]", "Off"));
    send_junk_and_expect("#database", "reached the database");
    assert_true(figure(service, "database_loads") > 4000);
    click("[data-mode=enforce]");
    assert_eventually(shows("[aria-pressed=true]", "On"));
}

static void press_and_expect(const char *button, const char *answer) {
    click(button);
    assert_eventually(shows("#answer", answer));
}

static void ids_and_names_stay_text(void **state) {
    (void)state;
    type("#id", "<b>a/b?#</b>");
    type("#name", MARKUP);
    press_and_expect("#get", "no product <b>a/b?#</b>. The filter answered.");
    press_and_expect("#put", "Added <b>a/b?#</b>: " MARKUP);
    press_and_expect("#get", "Found <b>a/b?#</b>: " MARKUP ", 1999 cents. The database answered.");
    assert_true(holds("!document.querySelector('img, #answer *')"));
    press_and_expect("#delete", "Deleted");
    type("#price", "free");
    press_and_expect("#put", "must be an integer");

    const char *ids = "%3Cimg%3E";
    for (int i = 0; i < 11; i++) {
        ids = text("%s,%s", ids, ids);
    }
    assert_reply(get(service, text("/products?ids=%s", ids)), 200, "");
    assert_eventually(shows("#rejected", "<img>"));
    assert_true(holds("!document.querySelector('img')"));
}

static void the_button_rebuilds(void **state) {
    (void)state;
    long long rebuilds = figure(service, "rebuilds");
    click("#rebuild");
    assert_eventually(figure(service, "rebuilds") > rebuilds);
}

static void it_fits_a_phone(void **state) {
    (void)state;
    command("/goog/cdp/execute",
            json_pack("{sss{sisisisb}}", "cmd", "Emulation.setDeviceMetricsOverride", "params",
                      "width", 360, "height", 740, "deviceScaleFactor", 2, "mobile", true));
    assert_eventually(holds("innerWidth === 360 && document.documentElement.scrollWidth <= 360"));
}

static void a_page_of_another_origin_cannot_switch_the_mode(void **state) {
    (void)state;
    visit(text("http://localhost:%d/healthz", service->port));
    /* The promise is kept only once the service has answered. */
    const char *attempt = text("return fetch('%s/admin/mode', {method: 'POST', mode: 'no-cors', "
                               "body: '{\"mode\":\"off\"}'}).then(answer => answer.type)",
                               service->url);
    json_t *type = command("/execute/sync", json_pack("{sss[]}", "script", attempt, "args"));
    assert_string_equal(json_string_value(type), "opaque");
    assert_string_equal(field(get(service, "/stats"), "mode"), "enforce");
}

static void it_says_when_the_service_is_gone(void **state) {
    (void)state;
    visit(service->url);
    service_stop(service);
    assert_eventually(shows("#trust", "does not answer"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_loads_with_no_error_and_no_outside_asset),
        cmocka_unit_test(junk_ends_at_the_filter_or_without_it_at_the_database),
        cmocka_unit_test(ids_and_names_stay_text),
        cmocka_unit_test(the_button_rebuilds),
        cmocka_unit_test(it_fits_a_phone),
        cmocka_unit_test(a_page_of_another_origin_cannot_switch_the_mode),
        cmocka_unit_test(it_says_when_the_service_is_gone),
    };
    return cmocka_run_group_tests(tests, open_browser, close_browser);
}
