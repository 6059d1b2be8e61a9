/* What a guard reports of itself. Each figure is declared once, in the lists below; kw_stats and
 * the Prometheus text both come from them, and so can a program's own rendering. */
#ifndef KEYWEIR_STATS_H
#define KEYWEIR_STATS_H

#include <keyweir/base.h>

KW_BEGIN_DECLS

/* X(name, help). Each is a uint64_t that only rises. */
#define KW_COUNTERS(X)                                                                             \
    X(lookups, "Keys asked for.")                                                                  \
    X(filter_rejections, "Lookups answered absent by the filter or by their spelling.")            \
    X(spelling_rejections, "Of those, keys spelled so that no row can match.")                     \
    X(remembered_rejections, "Lookups answered absent by a remembered miss.")                      \
    X(cache_hits, "Lookups answered by the cache.")                                                \
    X(database_answers, "Lookups answered by a load, their own or a shared one.")                  \
    X(busy_answers, "Lookups refused by the load limit.")                                          \
    X(failed_answers, "Lookups that failed or timed out.")                                         \
    X(stale_answers, "Values returned with the stale flag.")                                       \
    X(database_loads, "Keys loaded from the source.")                                              \
    X(load_errors, "Keys whose load failed.")                                                      \
    X(false_positives, "Loads that found no row for a key that the filter let through.")           \
    X(shadow_rejections, "Lookups that the filter would have rejected, in shadow mode.")           \
    X(shadow_wrong, "Of those, lookups that found a row.")                                         \
    X(cache_calls, "Keys sent to the cache: gets, adds, swaps and removes.")                       \
    X(cache_errors, "Of those, the ones that failed.")                                             \
    X(refreshes, "Loads that renewed a cache entry before it expired.")                            \
    X(dirty_overflows, "Changes that found the dirty set full.")                                   \
    X(changes, "Keys reported by kw_changed.")                                                     \
    X(feed_changes, "Keys delivered by the feed.")                                                 \
    X(feed_errors, "Polls that failed.")                                                           \
    X(publish_errors, "Publishes that failed.")                                                    \
    X(gaps, "Feed gaps and invalidations of everything.")                                          \
    X(rebuilds, "Filters built and put to use, the first one included.")                           \
    X(rebuild_errors, "Rebuilds that failed.")                                                     \
    X(snapshot_errors, "Saved filters that could not be written or used.")                         \
    X(impossible_keys, "Keys from a scan or a change that the key kind says no row can have.")     \
    X(local_hits, "Lookups answered by the local tier.")                                           \
    X(cache_rollbacks, "Times that the cache may have gone back to older data, and was repaired.") \
    X(audits, "Answers that audit_every compared with the source.")                                \
    X(stale_values, "Cached values that an audit found to be wrong.")                              \
    X(lost_swaps, "Loads that were not cached, as a write or an expiry took their lease.")         \
    X(hidden_rows, "Rows found to exist that the guard would have reported absent.")               \
    X(scans, "Rebuilds for which this guard read the source itself.")

/* X(type, name, help). */
#define KW_GAUGES(X)                                                                               \
    X(bool, filter_ready, "Whether there is a filter.")                                            \
    X(bool, filter_trusted, "Whether the filter may answer absent.")                               \
    X(uint64_t, filter_keys, "Keys in the filter.")                                                \
    X(uint64_t, filter_capacity, "Keys at which growth brings a rebuild forward.")                 \
    X(uint64_t, filter_bytes, "Memory of the filter.")                                             \
    X(double, filter_age_seconds, "Time since the filter's scan began.")                           \
    X(double, expected_error_ratio, "False-positive rate that the filter's load predicts.")        \
    X(double, observed_error_ratio, "Share of absent keys that the current filter let through.")   \
    X(double, feed_lag_seconds, "Time since the moment as of which the feed was caught up.")       \
    X(uint64_t, unpublished_changes, "Changes waiting to be published.")                           \
    X(uint64_t, remembered_misses, "Keys remembered as missing.")                                  \
    X(uint64_t, dirty_keys, "Keys whose cache entry is still to be removed.")                      \
    X(uint64_t, loads_running, "Loads under way.")                                                 \
    X(uint64_t, loads_queued, "Loads waiting for a slot.")                                         \
    X(uint64_t, max_loads, "The load limit.")                                                      \
    X(bool, breaker_open, "Whether the cache is being skipped because it fails.")                  \
    X(bool, rebuild_running, "Whether a rebuild is under way.")                                    \
    X(bool, rebuild_paused, "Whether rebuilds are paused.")                                        \
    X(uint64_t, rebuild_keys_scanned, "Keys that the latest rebuild has scanned.")                 \
    X(uint64_t, rebuild_keys_expected, "Keys that the latest rebuild expects.")                    \
    X(double, target_error_ratio, "The setting error_rate.")                                       \
    X(double, rebuild_every_seconds, "The setting rebuild_every; 0 if there is no schedule.")      \
    X(double, max_lag_seconds, "The setting max_lag.")

/* X(name, help). Each is a static string, one of those that its help lists. */
#define KW_STATES(X)                                                                               \
    X(mode, "What the filter does: enforce, shadow or off.")                                       \
    X(trust, "trusted, or why not: no_filter, feed_failing, feed_behind, filter_too_old, gap "     \
             "or saved_filter.")                                                                   \
    X(filter_kind, "What holds most of the scanned keys: none, bloom or bitmap.")

/* X(name, help). Each is a message, empty once the thing has worked again. */
#define KW_MESSAGES(X)                                                                             \
    X(rebuild_error, "Why the last rebuild failed.")                                               \
    X(feed_error, "Why the last poll failed.")                                                     \
    X(cache_error, "Why the last cache call failed.")

/* Bucket i counts calls to the source that took at most 64 << i microseconds and fit no earlier
 * bucket. The last one has no upper bound. */
#define KW_LOAD_BUCKETS 18

#define KW_COUNTER_FIELD_(name, help) uint64_t name;
#define KW_GAUGE_FIELD_(type, name, help) type name;
#define KW_STATE_FIELD_(name, help) const char *name;
#define KW_MESSAGE_FIELD_(name, help) char name[KW_MESSAGE_SIZE];

/* Each list has a fixed region, so that it can grow without moving the others. */
typedef struct kw_stats {
    size_t size;
    // clang-format off
    __extension__ union { struct { KW_COUNTERS(KW_COUNTER_FIELD_) }; uint64_t counter_room_[64]; };
    __extension__ union { struct { KW_GAUGES(KW_GAUGE_FIELD_) }; uint64_t gauge_room_[64]; };
    __extension__ union { struct { KW_STATES(KW_STATE_FIELD_) }; const char *state_room_[8]; };
    uint64_t load_buckets[KW_LOAD_BUCKETS];
    double load_seconds; /* the sum over all buckets */
    KW_MESSAGES(KW_MESSAGE_FIELD_)
    // clang-format on
} kw_stats;

#define KW_STATS_INIT KW_INIT(kw_stats)

KW_END_DECLS

#endif
