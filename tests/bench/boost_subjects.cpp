// Boost.Bloom at its best: compiled for this processor, with XXH3 inlined and no further mixing.
#include "subjects.h"

#include <algorithm>
#include <boost/bloom.hpp>
#include <boost/version.hpp>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace {

struct xxh3 {
    using is_avalanching = std::true_type;
    std::size_t operator()(const kw_bytes &key) const {
        return XXH3_64bits(key.data, key.length);
    }
};

template <std::size_t Blocks> struct boost_bloom {
    using filter =
        boost::bloom::filter<kw_bytes, Blocks, boost::bloom::fast_multiblock32<8>, 0, xxh3>;

    static filter &of(void *opaque) {
        return *static_cast<filter *>(opaque);
    }

    static void *open(uint64_t capacity, double rate, uint64_t bits) {
        return new filter(std::max<std::size_t>(bits, filter::capacity_for(capacity, rate)));
    }

    static void close(void *opaque) {
        delete &of(opaque);
    }

    static void clear(void *opaque) {
        of(opaque).clear();
    }

    static uint64_t bits(void *opaque) {
        return of(opaque).capacity();
    }

    [[gnu::flatten]] static size_t add_each(void *opaque, const kw_bytes *keys, size_t count) {
        std::for_each(keys, keys + count, [&](const kw_bytes &key) { of(opaque).insert(key); });
        return count;
    }

    [[gnu::flatten]] static size_t add_batch(void *opaque, const kw_bytes *keys, size_t count) {
        of(opaque).insert(keys, keys + count);
        return count;
    }

    [[gnu::noinline, gnu::flatten]] static bool ask(const filter &asked, kw_bytes key) {
        return asked.may_contain(key);
    }

    static size_t ask_each(void *opaque, const kw_bytes *keys, size_t count) {
        size_t passed = 0;
        std::for_each(keys, keys + count, [&](kw_bytes key) { passed += ask(of(opaque), key); });
        return passed;
    }

    [[gnu::flatten]] static size_t ask_inlined(void *opaque, const kw_bytes *keys, size_t count) {
        size_t passed = 0;
        std::for_each(keys, keys + count,
                      [&](kw_bytes key) { passed += of(opaque).may_contain(key); });
        return passed;
    }

#if BOOST_VERSION >= 109000
    [[gnu::flatten]] static size_t ask_batch(void *opaque, const kw_bytes *keys, size_t count) {
        size_t passed = 0;
        of(opaque).may_contain(keys, keys + count,
                               [&](const kw_bytes &, bool answer) { passed += answer; });
        return passed;
    }
#else
    static constexpr subject_loop ask_batch = nullptr;
#endif

    static constexpr subject named(const char *name) {
        return {name,     open,      close,    clear,       bits,
                add_each, add_batch, ask_each, ask_inlined, ask_batch};
    }
};

} // namespace

const subject boost_one_block_subject = boost_bloom<1>::named("boost1");
const subject boost_two_blocks_subject = boost_bloom<2>::named("boost2");
