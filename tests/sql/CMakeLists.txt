include(../support/failing_allocator.cmake)

keyweir_add_test(sql_common SOURCES common.c LINK keyweir_common keyweir::keyweir failing_allocator)
