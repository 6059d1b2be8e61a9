/* keyweir.hpp: what it owns, what it throws, and what it keeps from passing through the library. */
#include <keyweir/keyweir.hpp>
#include <keyweir/memory.h>

#include <atomic>
#include <csetjmp>
#include <cstdarg>
#include <cstring>
#include <future>
#include <map>
#include <mutex>

extern "C" {
#include <cmocka.h>
}

using namespace std::literals;

namespace {

/* A table, and a guard on it. */
class shop {
  public:
    std::function<void()> before_load = [] {};

    void put(const std::string &key, const std::string &value) {
        const std::lock_guard<std::mutex> held(lock_);
        rows_[key] = value;
    }

    keyweir::source source(kw_key_kind kind = KW_KEY_BYTES) {
        return keyweir::make_source(
            kind,
            [this](kw_load &row) -> std::optional<std::string> {
                before_load();
                const std::lock_guard<std::mutex> held(lock_);
                const auto found = rows_.find(std::string(keyweir::view(row.key)));
                return found == rows_.end() ? std::nullopt : std::optional(found->second);
            },
            [this](keyweir::scan &keys) {
                for (const auto &row : copy_of_rows()) {
                    keys.add(row.first);
                }
            });
    }

  private:
    std::map<std::string, std::string> copy_of_rows() {
        const std::lock_guard<std::mutex> held(lock_);
        return rows_;
    }

    std::mutex lock_;
    std::map<std::string, std::string> rows_{{"1", "mug"}, {"2", "tea\0pot"s}, {"a\0b"s, ""}};
};

keyweir::guard_options sole_writer() {
    keyweir::guard_options options;
    options.name = "products";
    options.sole_writer = true;
    options.error_rate = 1e-9;
    options.timeout = keyweir::duration(30s);
    return options;
}

keyweir::guard guard_on(const keyweir::source &source) {
    return {sole_writer(), source, keyweir::open(kw_memory_cache_open)};
}

template <class Action> void expect_error(kw_status status, const char *part, Action action) {
    kw_status thrown_status = KW_OK;
    std::string message;
    try {
        action();
    } catch (const keyweir::error &thrown) {
        thrown_status = thrown.status();
        message = thrown.what();
    }
    assert_int_equal(thrown_status, status);
    if (message.find(part) == std::string::npos) {
        fail_msg("\"%s\" does not contain \"%s\"", message.c_str(), part);
    }
}

void lookups_give_found_or_absent(void **) {
    shop table;
    const keyweir::guard guard = guard_on(table.source());
    assert_false(guard.try_get("2").has_value());
    const keyweir::result teapot = guard.get("2");
    assert_true(teapot.value() == "tea\0pot"sv);
    assert_int_equal(teapot.layer(), KW_LAYER_DATABASE);
    assert_int_equal(guard.try_get("2").value().layer(), KW_LAYER_CACHE);
    assert_true(guard.get("a\0b"sv).value().empty());
    assert_false(guard.get("a").found());
    assert_false(guard.may_exist("a"));
    expect_error(KW_ABSENT, "no such row", [&] { guard.get("a").value(); });

    table.put("a", "jug");
    table.put("1", "cup");
    guard.changed("a");
    guard.changed_many({"1"});
    assert_true(guard.get("a", {KW_FRESH, 20s}).value() == "jug");
    assert_string_equal(guard.explain("1").source, "found");
    assert_int_equal(guard.stats().changes, 2);
    assert_true(guard.metrics().find("keyweir_changes_total{guard=\"products\"} 2") !=
                std::string::npos);
}

void integers_are_keys_whatever_their_width(void **) {
    shop table;
    const keyweir::guard guard = guard_on(table.source());
    table.put("18446744073709551615", "largest");
    guard.changed(UINT64_MAX);
    assert_true(guard.get(UINT64_MAX).value() == "largest");
    assert_true(guard.get(1).value() == "mug");
    assert_false(guard.get(-1).found());
    assert_true(guard.may_exist(UINT64_MAX) && guard.may_exist(2U) && !guard.may_exist(0));
}

void changes_are_told_and_hot_values_are_local(void **) {
    shop table;
    std::promise<std::string> told;
    std::future<std::string> heard = told.get_future();
    keyweir::guard_options options = sole_writer();
    options.on_change = [&](std::string_view key, kw_change) { told.set_value(std::string(key)); };
    options.local_cache = keyweir::open(kw_memory_cache_open);
    const keyweir::guard guard(options, table.source());
    options.local_cache.reset();
    guard.get("1");
    assert_int_equal(guard.get("1").layer(), KW_LAYER_LOCAL);
    guard.changed("2");
    assert_true(heard.get() == "2");
}

void exceptions_from_a_loader_leak_no_load_slot(void **) {
    shop table;
    const keyweir::guard guard = guard_on(table.source());
    table.before_load = [] { throw std::runtime_error("100% down"); };
    for (int i = 0; i < 100; i++) {
        expect_error(KW_ERR_IO, "100% down", [&] { guard.get("1"); });
    }
    table.before_load = [] { throw 7; };
    expect_error(KW_ERR_IO, "no std::exception", [&] { guard.get("1"); });
    table.before_load = [] { throw std::bad_alloc(); };
    expect_error(KW_ERR_MEMORY, "memory", [&] { guard.get("1"); });
    assert_int_equal(guard.stats().loads_running, 0);
    table.before_load = [] {};
    assert_true(guard.get("1").value() == "mug");
}

/* As when a loader asks another guard's absent result for its value. */
void an_exception_never_means_absent(void **) {
    shop table;
    const keyweir::guard guard = guard_on(table.source());
    table.before_load = [] { throw keyweir::error(KW_ABSENT, "no such category"); };
    expect_error(KW_ERR_IO, "no such category", [&] { guard.get("1"); });
}

void a_failed_key_of_a_batch_throws_when_asked(void **) {
    shop table;
    const keyweir::guard guard = guard_on(table.source());
    guard.get("1");
    table.before_load = [] { throw std::runtime_error("down"); };
    const auto results = guard.get_many(std::vector{"1"s, "junk"s, "2"s});
    assert_true(results.at(0).value() == "mug");
    assert_false(results.at(1).found());
    expect_error(KW_ERR_IO, "down", [&] { results.at(2).found(); });
    assert_true(guard.get_many(std::vector<std::string>{}).empty());
}

void a_scan_that_throws_fails_the_open(void **) {
    const auto source = keyweir::make_source(KW_KEY_INT64, nullptr, [](keyweir::scan &keys) {
        keys.add(1);
        throw std::runtime_error("connection lost");
    });
    expect_error(KW_ERR_IO, "connection lost", [&] { guard_on(source); });
}

void a_scan_that_swallows_a_stop_is_not_complete(void **) {
    const auto source = keyweir::make_source(KW_KEY_INT64, nullptr, [](keyweir::scan &keys) {
        try {
            keys.add(1);
        } catch (const std::exception &) {
            return;
        }
    });
    kw_scan refusing{};
    refusing.add_int64 = [](kw_scan *, std::int64_t) { return KW_ERR_CANCELLED; };
    assert_int_equal(source->scan(source->context, &refusing, nullptr), KW_ERR_CANCELLED);
}

void callbacks_may_capture_and_throw(void **) {
    shop table;
    std::atomic<int> lines{0};
    std::atomic<std::uint64_t> scanned{0};
    keyweir::guard_options options = sole_writer();
    options.log = [&](kw_log_level, std::string_view) {
        lines++;
        throw std::runtime_error("the log is full");
    };
    options.progress = [&](std::uint64_t done, std::uint64_t) { scanned = done; };
    {
        keyweir::guard first(options, table.source());
        const keyweir::guard moved = std::move(first);
        table.put("3", "jug");
        moved.rebuild();
    }
    assert_true(lines > 0);
    assert_int_equal(scanned, 4);
}

void a_guard_keeps_its_parts_and_a_result_outlives_it(void **) {
    shop table;
    keyweir::source source = table.source();
    const std::weak_ptr<kw_source> watched = source;
    std::optional<keyweir::guard> guard = guard_on(source);
    source.reset();
    keyweir::result result = guard->get("2");
    result = guard->get("1");
    assert_false(watched.expired());
    guard.reset();
    assert_true(watched.expired());
    assert_true(result.value() == "mug");
}

void wrong_arguments_are_thrown(void **) {
    shop table;
    expect_error(KW_ERR_INVALID, "name", [&] { keyweir::guard({}, table.source()); });
    kw_memory_options tiny = KW_MEMORY_OPTIONS_INIT;
    tiny.max_bytes = 1;
    expect_error(KW_ERR_INVALID, "max_bytes", [&] { keyweir::open(kw_memory_cache_open, tiny); });
    const keyweir::guard guard = guard_on(table.source());
    expect_error(KW_ERR_INVALID, "1024", [&] { guard.get(std::string(2000, 'x')); });
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(lookups_give_found_or_absent),
        cmocka_unit_test(integers_are_keys_whatever_their_width),
        cmocka_unit_test(changes_are_told_and_hot_values_are_local),
        cmocka_unit_test(exceptions_from_a_loader_leak_no_load_slot),
        cmocka_unit_test(an_exception_never_means_absent),
        cmocka_unit_test(a_failed_key_of_a_batch_throws_when_asked),
        cmocka_unit_test(a_scan_that_throws_fails_the_open),
        cmocka_unit_test(a_scan_that_swallows_a_stop_is_not_complete),
        cmocka_unit_test(callbacks_may_capture_and_throw),
        cmocka_unit_test(a_guard_keeps_its_parts_and_a_result_outlives_it),
        cmocka_unit_test(wrong_arguments_are_thrown),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
