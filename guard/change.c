/* Reporting writes: the local step first, then the cache, then the fleet. */
#include "guard.h"

#include "base/counters.h"
#include "gate/spelling.h"

static kw_status tell_fleet(kw_guard *guard, const kw_bytes *keys, size_t count, kw_change change,
                            uint32_t flags, kw_instant deadline, kw_error *error) {
    const kw_setup *setup = &guard->setup;
    const kw_status status = kw_follower_publish(&guard->follower, keys, count, change,
                                                 !(flags & KW_NOWAIT), deadline, error);
    if (status != KW_OK || !(flags & KW_SETTLE) || setup->options.sole_writer) {
        return status;
    }
    if (flags & KW_NOWAIT) {
        return kw_fail(error, KW_WOULD_BLOCK, "KW_SETTLE has to wait out max_lag");
    }
    const kw_instant settled = kw_clock_now(&setup->clock) + setup->options.max_lag + 1;
    while (kw_clock_now(&setup->clock) < settled) {
        kw_sleep_until(kw_clock_wake_time(&setup->clock, settled));
    }
    return KW_OK;
}

kw_status kw_changed_many(kw_guard *guard, const kw_bytes *keys, size_t count, const kw_call *call,
                          kw_error *error) {
    kw_call how;
    const kw_status status = kw_guard_admit_call(guard, &how, call, error);
    if (status != KW_OK || count == 0) {
        return status;
    }
    const kw_instant deadline = kw_deadline_of(&guard->setup, &how);
    const kw_change change = how.flags & KW_DELETED ? KW_CHANGE_DELETE : KW_CHANGE_WRITE;
    for (size_t i = 0; i < count; i++) {
        char scratch[KW_SCRATCH_BYTES];
        kw_key key;
        if (kw_gate_spell(&guard->gate, keys[i], scratch, &key) == KW_OK) {
            kw_gate_reported(&guard->gate, key, change);
        }
    }
    kw_count(&guard->setup, KW_COUNTER_changes, count);

    /* The janitor can finish the removes, so they leave half of the time for the publish. */
    const kw_instant now = kw_now();
    const bool may_remove = !(how.flags & KW_NOWAIT) || guard->setup.cache.in_process;
    kw_readthrough_remove(&guard->through, keys, count,
                          may_remove ? now + (deadline - now) / 2 : 0);
    return tell_fleet(guard, keys, count, change, how.flags, deadline, error);
}

kw_status kw_changed(kw_guard *guard, const void *key, size_t length, const kw_call *call,
                     kw_error *error) {
    return kw_changed_many(guard, &(kw_bytes){key, length}, 1, call, error);
}

kw_status kw_changed_all(kw_guard *guard, const kw_call *call, kw_error *error) {
    kw_call how;
    const kw_status status = kw_guard_admit_call(guard, &how, call, error);
    if (status != KW_OK) {
        return status;
    }
    const kw_instant deadline = kw_deadline_of(&guard->setup, &how);
    kw_gate_reported_all(&guard->gate);
    return tell_fleet(guard, NULL, 0, KW_CHANGE_EVERYTHING, how.flags, deadline, error);
}
