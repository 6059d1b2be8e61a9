#include "cut_replies.h"

static size_t next_cut(size_t bytes) {
    assert_in_range(bytes, 1, 1 << 24);
    return bytes + bytes / 2 + 7;
}

static kw_status load_first(const kw_source *source) {
    recorded_load record;
    const kw_status status = record_load(&record, source, text_bytes("1"));
    assert_int_not_equal(status, KW_ABSENT);
    recorded_load_clear(&record);
    return status;
}

static kw_status scan_all(const kw_source *source, int64_t last) {
    recorded_scan record = {0};
    const kw_status status = record_scan(&record, source);
    assert_true(status != KW_OK || key_list_has_range(&record.keys, 1, last));
    key_list_clear(&record.keys);
    return status;
}

typedef enum call { OPEN, LOAD, SCAN, CALLS } call;

static bool succeeds(call cut, size_t bytes, test_proxy *proxy, kw_source *(*open)(void),
                     int64_t last) {
    test_proxy_cut_replies_after(proxy, cut == OPEN ? bytes : 0);
    kw_source *const source = open();
    assert_true(source != NULL || cut == OPEN);
    test_proxy_cut_replies_after(proxy, cut == OPEN ? 0 : bytes);
    const bool succeeded =
        source != NULL && (cut == SCAN ? scan_all(source, last) : load_first(source)) == KW_OK;
    test_proxy_cut_replies_after(proxy, 0);
    kw_source_close(source);
    return succeeded;
}

void assert_cuts_hide_no_row(test_proxy *proxy, kw_source *(*open)(void), int64_t last) {
    for (call cut = OPEN; cut < CALLS; cut++) {
        size_t bytes = 1;
        while (!succeeds(cut, bytes, proxy, open, last)) {
            bytes = next_cut(bytes);
        }
        assert_true(bytes > 1);
    }
}

void assert_cuts_hide_no_change(test_proxy *proxy, kw_feed *(*open)(void), recorded_poll *reader,
                                int64_t last) {
    kw_status status = KW_ERR_IO;
    for (size_t bytes = 1; status != KW_OK; bytes = next_cut(bytes)) {
        kw_feed *const feed = open();
        test_proxy_cut_replies_after(proxy, bytes);
        do {
            status = record_poll(reader, feed);
        } while (status == KW_OK && reader->poll.outcome == KW_POLL_MORE);
        test_proxy_cut_replies_after(proxy, 0);
        kw_feed_close(feed);
        assert_true(bytes > 1 || status != KW_OK);
    }
    assert_int_equal(reader->poll.outcome, KW_POLL_CAUGHT_UP);
    assert_true(key_list_has_range(&reader->keys, 1, last));
}
