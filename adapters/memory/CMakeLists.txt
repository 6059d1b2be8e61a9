keyweir_add_library(memory SOURCES memory.c index.c eviction.c)
target_include_directories(keyweir_memory_objects SYSTEM PRIVATE ${KEYWEIR_XXHASH_INCLUDE_DIR})
target_compile_definitions(keyweir_memory_objects PRIVATE XXH_INLINE_ALL)
