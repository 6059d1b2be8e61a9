#include "filter/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CACHE_LINE ((size_t)64)
#define HUGE_PAGE ((size_t)2 << 20)

/* From here on a table is mapped, so that closing it gives the memory back to the system. */
#define MAPPED_BYTES ((size_t)128 << 10)

static size_t round_up(size_t number, size_t unit) {
    return (number + unit - 1) / unit * unit;
}

/* A last part of under half a huge page stays in small pages, so at most 1 MiB is wasted. */
static size_t mapped_length(size_t bytes) {
    const bool mostly_full = bytes % HUGE_PAGE >= HUGE_PAGE / 2;
    return round_up(bytes, mostly_full ? HUGE_PAGE : (size_t)sysconf(_SC_PAGESIZE));
}

/* Only aligned ranges get huge pages, so this maps one too many and trims both ends. */
static void *map_for_huge_pages(size_t bytes) {
    const size_t length = mapped_length(bytes);
    uint8_t *const mapping =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        return NULL;
    }
    const size_t lead = round_up((uintptr_t)mapping, HUGE_PAGE) - (uintptr_t)mapping;
    if (lead > 0) {
        (void)munmap(mapping, lead);
    }
    (void)munmap(mapping + lead + length, HUGE_PAGE - lead);
    (void)madvise(mapping + lead, length, MADV_HUGEPAGE);
    return mapping + lead;
}

static void *allocate_zeroed(size_t bytes) {
    void *const memory = aligned_alloc(CACHE_LINE, round_up(bytes, CACHE_LINE));
    return memory != NULL ? memset(memory, 0, bytes) : NULL;
}

kw_status kw_table_open(kw_table *table, uint64_t bits, kw_error *error) {
    const uint64_t bytes = kw_words_for(bits) * sizeof(uint64_t);
    *table = (kw_table){0};
    if (bytes <= SIZE_MAX / 2) {
        table->words = bytes >= MAPPED_BYTES ? map_for_huge_pages((size_t)bytes)
                                             : allocate_zeroed((size_t)bytes);
    }
    if (table->words == NULL) {
        return kw_fail(error, KW_ERR_MEMORY, "out of memory for a filter of %" PRIu64 " bytes",
                       bytes);
    }
    table->count = (size_t)kw_words_for(bits);
    return KW_OK;
}

void kw_table_close(kw_table *table) {
    const size_t bytes = table->count * sizeof(uint64_t);
    if (bytes >= MAPPED_BYTES) {
        (void)munmap(table->words, mapped_length(bytes));
    } else {
        free(table->words);
    }
}

void kw_table_clear(kw_table *table) {
    for (size_t i = 0; i < table->count; i++) {
        /* A page that was never written stays without memory behind it. */
        if (kw_word_read(&table->words[i]) != 0) {
            __atomic_store_n(&table->words[i], 0, __ATOMIC_RELAXED);
        }
    }
}
