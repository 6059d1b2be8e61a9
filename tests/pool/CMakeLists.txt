include(../support/failing_allocator.cmake)

keyweir_add_test(pool SOURCES pool.c LINK keyweir_common keyweir::keyweir failing_allocator)
