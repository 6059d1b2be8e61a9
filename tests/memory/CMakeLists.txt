include(../support/failing_allocator.cmake)

keyweir_add_test(memory SOURCES memory.c LINK keyweir_memory_objects keyweir::keyweir failing_allocator)
