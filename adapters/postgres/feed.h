#ifndef KW_POSTGRES_FEED_H
#define KW_POSTGRES_FEED_H

#include "common/sql/sharing.h"

/* The one poll of a database's feeds. Its context is their kw_pg_database. */
kw_look_fn kw_pg_feeds_look;

#endif
