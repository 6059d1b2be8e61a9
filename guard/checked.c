/* What a service that uses only kw_check found when it went on to its own cache and database. */
#include "guard.h"

#include "base/counters.h"
#include "gate/spelling.h"

kw_status kw_checked(kw_guard *guard, const void *key, size_t length, bool found, kw_error *error) {
    kw_status status = kw_guard_admit(guard, error);
    char scratch[KW_SCRATCH_BYTES];
    kw_bytes canonical = {key, length};
    if (status == KW_OK) {
        status = kw_spell_asked(&guard->setup.source, canonical, scratch, &canonical, error);
    }
    if (status == KW_ABSENT && found) {
        kw_count(&guard->setup, KW_COUNTER_impossible_keys, 1);
        kw_log(&guard->setup, KW_TOPIC_SHADOW_WRONG, "the key kind rules out the row \"%.*s\"",
               kw_log_length((kw_bytes){key, length}), length > 0 ? (const char *)key : "");
    }
    if (status != KW_OK) {
        return status < 0 ? status : KW_OK;
    }
    kw_gate *gate = &guard->gate;
    const kw_verdict if_lacking = kw_gate_verdict_if_lacking(gate, kw_gate_is_trusted(gate));
    if (if_lacking == KW_VERDICT_UNFILTERED) {
        return KW_OK;
    }
    const bool passes =
        kw_gate_filter_passes(gate, kw_records_own(&guard->setup.records), canonical);
    if (passes && !found) {
        kw_gate_false_positive(gate);
    } else if (!passes && found && if_lacking == KW_VERDICT_SHADOWED) {
        kw_count_shadow_wrong(&guard->setup, canonical);
    }
    return KW_OK;
}
