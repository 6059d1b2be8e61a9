#include <keyweir/cache.h>
#include <keyweir/feed.h>
#include <keyweir/source.h>

void kw_source_close(kw_source *source) {
    if (source != NULL && source->close != NULL) {
        source->close(source->context);
    }
}

void kw_cache_close(kw_cache *cache) {
    if (cache != NULL && cache->close != NULL) {
        cache->close(cache->context);
    }
}

void kw_feed_close(kw_feed *feed) {
    if (feed != NULL && feed->close != NULL) {
        feed->close(feed->context);
    }
}
