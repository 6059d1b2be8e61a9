/* The Lua scripts that work on the feed's stream. Even a plain read is a script, because proxies
 * such as twemproxy pass on EVAL and no stream command.
 *
 * The first two share their first arguments: the length limit, '1' if the stream is known to have
 * existed, a marker record, and the server's identity. That is empty to have the script ask INFO,
 * KW_STREAM_NO_IDENTITY to go without, or else what INFO told the caller. */
#ifndef KW_REDIS_STREAM_SCRIPTS_H
#define KW_REDIS_STREAM_SCRIPTS_H

#define KW_STREAM_NO_IDENTITY "unknown"

/* How the scripts' own errors begin. */
#define KW_STREAM_NO_INFO "NOINFO"
#define KW_STREAM_UNWRITABLE "UNWRITABLE"

/* The further arguments are records. */
extern const char kw_stream_append_script[];

/* The further argument is milliseconds of history. Returns the head's cursor, the start's, and how
 * many milliseconds of history lie after the start. */
extern const char kw_stream_bounds_script[];

/* The arguments are the first ID, the last ID and a count. */
extern const char kw_stream_range_script[];

#endif
