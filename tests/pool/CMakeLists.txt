include(../support/failing_allocator.cmake)

keyweir_add_test(pool SOURCES pool.c ${PROJECT_SOURCE_DIR}/adapters/common/pool.c
                 LINK keyweir::keyweir failing_allocator)
target_include_directories(test_pool PRIVATE ${PROJECT_SOURCE_DIR}/adapters)
