/* Makes allocations fail on cue, and counts live blocks. It sees what the test program's own
 * objects allocate, on any thread, but not what shared libraries do. So link the library's objects:
 *
 *     include(../support/failing_allocator.cmake)
 *     keyweir_add_test(NAME SOURCES ... LINK keyweir_X_objects failing_allocator) */
#ifndef TEST_FAILING_ALLOCATOR_H
#define TEST_FAILING_ALLOCATOR_H

#include <stdbool.h>
#include <stddef.h>

typedef enum allocator_failure { FAIL_ONCE, FAIL_FROM_THEN_ON } allocator_failure;

/* Fails the `nth` allocation from now, counting from 1. An mmap counts as one. */
void allocator_fail(size_t nth, allocator_failure failure);
/* Lets allocations work again, and says whether any failed since allocator_fail. */
bool allocator_heal(void);

/* Heap blocks that are not freed yet, and their size. */
size_t allocator_live_blocks(void);
size_t allocator_live_bytes(void);

/* Runs `scenario` with its first allocation failing, then its second, and so on until it gets
 * through, for both kinds of failure. Fails the test if a run leaks, or if nothing is allocated. */
void allocator_sweep(void (*scenario)(void *context), void *context);

#endif
