#include "gate/suspects.h"

#include "base/bytes.h"

#define MAX_BYTES ((size_t)1 << 20)
/* Far longer than it takes a writer to get from its COMMIT to kw_changed. */
#define WRITERS_GRACE KW_SECONDS(5)
#define RETRY_AFTER KW_SECONDS(1)

kw_status kw_suspects_init(kw_suspects *suspects, const kw_setup *setup, kw_error *error) {
    /* A feed that the database fills has a write from the moment of its commit. */
    const bool writers_report = setup->options.sole_writer || setup->feed.publish != NULL;
    suspects->setup = setup;
    suspects->grace = writers_report ? WRITERS_GRACE + setup->options.max_lag : 0;
    kw_mutex_init(&suspects->lock);
    return kw_keyset_init(&suspects->keys, MAX_BYTES, error);
}

void kw_suspects_destroy(kw_suspects *suspects) {
    kw_keyset_destroy(&suspects->keys);
}

void kw_suspects_add(kw_suspects *suspects, kw_key key) {
    const kw_instant now = kw_clock_now(&suspects->setup->clock);
    kw_lock(&suspects->lock);
    kw_node *node = kw_keyset_find(&suspects->keys, key) == NULL
                        ? kw_keyset_copy_in(&suspects->keys, key)
                        : NULL;
    if (node != NULL) {
        node->stamp = now + suspects->grace;
    }
    kw_unlock(&suspects->lock);
}

void kw_suspects_clear(kw_suspects *suspects, kw_key key) {
    if (!kw_keyset_may_hold(&suspects->keys, key.hash)) {
        return;
    }
    kw_lock(&suspects->lock);
    kw_node *node = kw_keyset_find(&suspects->keys, key);
    if (node != NULL) {
        kw_keyset_delete(&suspects->keys, node);
    }
    kw_unlock(&suspects->lock);
}

void kw_suspects_clear_all(kw_suspects *suspects) {
    kw_lock(&suspects->lock);
    kw_keyset_clear(&suspects->keys);
    kw_unlock(&suspects->lock);
}

void kw_suspects_postpone(kw_suspects *suspects) {
    suspects->not_before =
        kw_clock_now(&suspects->setup->clock) + kw_max(suspects->grace, RETRY_AFTER);
}

/* With the lock held. */
static kw_instant due_at(const kw_suspects *suspects) {
    const kw_node *oldest = kw_keyset_oldest(&suspects->keys);
    return oldest != NULL ? kw_max(oldest->stamp, suspects->not_before) : KW_FOREVER;
}

kw_instant kw_suspects_due_at(kw_suspects *suspects) {
    kw_lock(&suspects->lock);
    const kw_instant due = due_at(suspects);
    kw_unlock(&suspects->lock);
    return due;
}

bool kw_suspects_take(kw_suspects *suspects, kw_instant as_of, char *room, kw_key *key) {
    kw_lock(&suspects->lock);
    const bool due = due_at(suspects) <= as_of;
    if (due) {
        kw_node *oldest = kw_keyset_oldest(&suspects->keys);
        kw_bytes_copy(room, oldest->key.bytes);
        *key = (kw_key){{room, oldest->key.bytes.length}, oldest->key.hash};
        kw_keyset_delete(&suspects->keys, oldest);
    }
    kw_unlock(&suspects->lock);
    return due;
}
