#include "gate/reports.h"

kw_status kw_reports_init(kw_reports *reports, const kw_setup *setup, kw_error *error) {
    reports->setup = setup;
    reports->evicted_at = INT64_MIN;
    reports->scan_after = INT64_MIN;
    reports->mended_at = INT64_MIN;
    kw_mutex_init(&reports->lock);
    return setup->options.share_filter
               ? kw_keyset_init(&reports->keys, setup->options.max_dirty_bytes, error)
               : KW_OK;
}

void kw_reports_destroy(kw_reports *reports) {
    kw_keyset_destroy(&reports->keys);
}

void kw_reports_note(kw_reports *reports, kw_key key) {
    if (!reports->setup->options.share_filter) {
        return;
    }
    kw_keyset *keys = &reports->keys;
    const kw_instant now = kw_clock_now(&reports->setup->clock);
    kw_lock(&reports->lock);
    kw_node *node = kw_keyset_find(keys, key);
    if (node == NULL) {
        for (kw_node *oldest;
             !kw_keyset_has_room(keys, key) && (oldest = kw_keyset_oldest(keys)) != NULL;) {
            reports->evicted_at = kw_max(reports->evicted_at, oldest->stamp);
            kw_keyset_delete(keys, oldest);
        }
        node = kw_keyset_copy_in(keys, key);
        if (node != NULL) {
            node->stamp = now;
        }
    }
    if (node != NULL) {
        node->stamp = kw_max(node->stamp, now);
        kw_keyset_make_newest(keys, node);
    } else {
        reports->evicted_at = kw_max(reports->evicted_at, now);
    }
    kw_unlock(&reports->lock);
}

/* The clock is read under the lock, so that these times only rise. */
static void note_time(kw_reports *reports, kw_instant *instant, uint64_t everythings) {
    kw_lock(&reports->lock);
    *instant = kw_clock_now(&reports->setup->clock);
    reports->everythings += everythings;
    kw_unlock(&reports->lock);
}

void kw_reports_note_everything(kw_reports *reports) {
    note_time(reports, &reports->everything_at, 1);
}

void kw_reports_note_mended_feed(kw_reports *reports) {
    note_time(reports, &reports->mended_at, 0);
}

void kw_reports_need_scan(kw_reports *reports) {
    note_time(reports, &reports->scan_after, 0);
}

kw_instant kw_reports_mended_at(kw_reports *reports) {
    kw_lock(&reports->lock);
    const kw_instant mended_at = reports->mended_at;
    kw_unlock(&reports->lock);
    return mended_at;
}

uint64_t kw_reports_count_everythings(kw_reports *reports) {
    kw_lock(&reports->lock);
    const uint64_t count = reports->everythings;
    kw_unlock(&reports->lock);
    return count;
}

void kw_reports_published(kw_reports *reports, uint64_t everythings) {
    kw_lock(&reports->lock);
    if (everythings > reports->everythings_published) {
        reports->everythings_published = everythings;
    }
    kw_unlock(&reports->lock);
}

bool kw_reports_allow_scan_from(kw_reports *reports, kw_instant since) {
    kw_lock(&reports->lock);
    const bool feed_knows = reports->everythings == reports->everythings_published;
    const bool allowed = since > kw_max(reports->scan_after, reports->mended_at) &&
                         (feed_knows || since > reports->everything_at);
    kw_unlock(&reports->lock);
    return allowed;
}

bool kw_reports_carry_over(kw_reports *reports, kw_instant since, kw_generation *generation) {
    kw_lock(&reports->lock);
    bool carried = since > reports->evicted_at;
    for (const kw_node *node = kw_keyset_oldest(&reports->keys); carried && node != NULL;
         node = kw_keyset_next(node)) {
        carried = node->stamp < since ||
                  kw_generation_add(generation, node->key.bytes, KW_CHANGE_WRITE, NULL) == KW_OK;
    }
    kw_unlock(&reports->lock);
    return carried;
}
