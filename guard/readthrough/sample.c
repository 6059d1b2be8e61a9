#include "readthrough/sample.h"

void kw_sample_offer(kw_sample *sample, kw_bytes key) {
    int wanted = KW_SAMPLE_WANTED;
    if (atomic_compare_exchange_strong(&sample->state, &wanted, KW_SAMPLE_FILLING)) {
        kw_bytes_copy(sample->key, key);
        sample->key[key.length] = '\0';
        sample->length = key.length;
        sample->state = KW_SAMPLE_FULL;
    }
}

void kw_sample_ask(kw_sample *sample) {
    if (sample->state == KW_SAMPLE_IDLE) {
        sample->state = KW_SAMPLE_WANTED;
    }
}

bool kw_sample_take(kw_sample *sample, kw_bytes *key) {
    if (sample->state != KW_SAMPLE_FULL) {
        return false;
    }
    *key = (kw_bytes){sample->key, sample->length};
    sample->state = KW_SAMPLE_IDLE;
    return true;
}
