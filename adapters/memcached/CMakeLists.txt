pkg_check_modules(KEYWEIR_MEMCACHED QUIET IMPORTED_TARGET GLOBAL libmemcached)
if(NOT KEYWEIR_MEMCACHED_FOUND)
  message(NOTICE "keyweir: the memcached adapter needs libmemcached (Debian: libmemcached-dev)")
  return()
endif()

keyweir_add_library(memcached
  SOURCES connection.c fetch.c memcached.c items.c server.c timekeeper.c url.c
  LINK PkgConfig::KEYWEIR_MEMCACHED)
target_include_directories(keyweir_memcached_objects SYSTEM PRIVATE ${KEYWEIR_XXHASH_INCLUDE_DIR})
target_compile_definitions(keyweir_memcached_objects PRIVATE XXH_INLINE_ALL)
