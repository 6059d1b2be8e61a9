#include "support/failing_allocator.h"

#include "support/testing.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <sys/mman.h>

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
char *__real_strndup(const char *text, size_t length);
int __real_vasprintf(char **text, const char *format, va_list arguments);
void *__real_mmap(void *address, size_t size, int access, int flags, int file, off_t offset);
void __real_free(void *block);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t countdown; /* to the allocation that fails, or 0 */
static allocator_failure kind;
static bool any_failed;
/* A set and not just a count, because the program also frees what libraries allocated. */
static void *live;
static atomic_size_t live_count;
static atomic_size_t live_bytes;

void allocator_fail(size_t nth, allocator_failure failure) {
    pthread_mutex_lock(&lock);
    countdown = nth;
    kind = failure;
    any_failed = false;
    pthread_mutex_unlock(&lock);
}

bool allocator_heal(void) {
    pthread_mutex_lock(&lock);
    countdown = 0;
    bool failed = any_failed;
    pthread_mutex_unlock(&lock);
    return failed;
}

size_t allocator_live_blocks(void) {
    return live_count;
}

size_t allocator_live_bytes(void) {
    return live_bytes;
}

/* Returns the number of runs in which an allocation failed. */
static size_t sweep(void (*scenario)(void *context), void *context, allocator_failure failure) {
    for (size_t nth = 1;; nth++) {
        size_t before = allocator_live_blocks();
        allocator_fail(nth, failure);
        scenario(context);
        bool failed = allocator_heal();
        if (allocator_live_blocks() != before) {
            fail_msg("a leak when allocation %zu fails", nth);
        }
        if (!failed) {
            return nth - 1;
        }
    }
}

void allocator_sweep(void (*scenario)(void *context), void *context) {
    assert_true(sweep(scenario, context, FAIL_ONCE) > 0);
    assert_true(sweep(scenario, context, FAIL_FROM_THEN_ON) > 0);
}

static bool must_fail(void) {
    pthread_mutex_lock(&lock);
    bool fails = countdown == 1;
    if (countdown > 1 || (fails && kind == FAIL_ONCE)) {
        countdown--;
    }
    any_failed |= fails;
    pthread_mutex_unlock(&lock);
    if (fails) {
        errno = ENOMEM;
    }
    return fails;
}

static int compare_addresses(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void *remember(void *block) {
    pthread_mutex_lock(&lock);
    if (block != NULL && tfind(block, &live, compare_addresses) == NULL &&
        tsearch(block, &live, compare_addresses) != NULL) {
        live_count++;
        live_bytes += malloc_usable_size(block);
    }
    pthread_mutex_unlock(&lock);
    return block;
}

static void forget(void *block) {
    pthread_mutex_lock(&lock);
    if (tdelete(block, &live, compare_addresses) != NULL) {
        live_count--;
        live_bytes -= malloc_usable_size(block);
    }
    pthread_mutex_unlock(&lock);
}

/* The linker takes a shared library's use of malloc for a use of these, and refuses hidden ones. */
#pragma GCC visibility push(default)

void *__wrap_malloc(size_t size) {
    return must_fail() ? NULL : remember(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size) {
    return must_fail() ? NULL : remember(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size) {
    if (must_fail()) {
        return NULL;
    }
    forget(block);
    return remember(__real_realloc(block, size));
}

void *__wrap_reallocarray(void *block, size_t count, size_t size) {
    size_t total = 0;
    return __builtin_mul_overflow(count, size, &total) ? NULL : __wrap_realloc(block, total);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return must_fail() ? NULL : remember(__real_aligned_alloc(alignment, size));
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
    void *made = __wrap_aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
    if (made == NULL) {
        return ENOMEM;
    }
    *block = made;
    return 0;
}

char *__wrap_strndup(const char *text, size_t length) {
    return must_fail() ? NULL : remember(__real_strndup(text, length));
}

char *__wrap_strdup(const char *text) {
    return __wrap_strndup(text, strlen(text));
}

int __wrap_vasprintf(char **text, const char *format, va_list arguments) {
    int length = must_fail() ? -1 : __real_vasprintf(text, format, arguments);
    if (length >= 0) {
        remember(*text);
    }
    return length;
}

int __wrap_asprintf(char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = __wrap_vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

void *__wrap_mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
    return must_fail() ? MAP_FAILED : __real_mmap(address, size, access, flags, file, offset);
}

void __wrap_free(void *block) {
    forget(block);
    __real_free(block);
}

#pragma GCC visibility pop
