/* A whole guard on real backends, and traffic whose every answer is checked against a model. */
#ifndef TEST_FAULTS_RIG_H
#define TEST_FAULTS_RIG_H

#include "database.h"
#include "support/testing.h"

enum { RIG_IDS = 48, RIG_MAX_LOADS = 2 };

typedef struct rig {
    database base;
    kw_cache *cache;
    kw_guard_options options;
    kw_guard *guard;
    int versions[RIG_IDS]; /* 0 where there is no row */
    int generation;
} rig;

/* Of one round of traffic. */
typedef struct traffic {
    int hits;
    int unanswered;  /* busy or failed */
    int cache_calls; /* made on the callers' own threads */
} traffic;

/* Fills a table, and sets up `options` for a sole writer. Takes over the cache. */
void rig_prepare(rig *setup, test_server *postgres, kw_cache *cache);
void rig_use_feed(rig *setup, const kw_feed *feed);
/* Opens the guard, and returns once the cache holds every row. */
void rig_start(rig *setup);
void rig_close(rig *setup);

/* Updates, deletes and inserts some rows, without telling the guard. */
void rig_write(rig *setup);
/* The same, and reports them. */
void rig_change(rig *setup);

/* Looks up every id from several threads, alone and in batches. Fails the test on a wrong answer,
 * on a call that outlasts its deadline, and if loads ever ran over the limit. */
traffic rig_traffic(rig *setup, kw_duration timeout, uint32_t flags);

/* Waits, with traffic, until the guard is trusted and clean and the cache holds every row. */
void rig_await_recovery(rig *setup);

kw_stats rig_stats(const rig *setup);

#endif
