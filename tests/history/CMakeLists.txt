pkg_check_modules(HISTORY_CLIENTS REQUIRED IMPORTED_TARGET libmemcached)

# A table, a cache and a feed on real servers. The fleet's tests use it too.
add_library(test_backends STATIC backends.c outsider.c)
keyweir_compile_settings(test_backends)
target_link_libraries(test_backends PUBLIC test_sql PkgConfig::HISTORY_CLIENTS
  keyweir::memory keyweir::memcached keyweir::redis keyweir::sqlite keyweir::postgres
  keyweir::mysql)

add_library(history_judge STATIC ledger.c rows.c verdict.c)
keyweir_compile_settings(history_judge)
target_include_directories(history_judge PUBLIC
  ${PROJECT_SOURCE_DIR}/guard ${PROJECT_SOURCE_DIR}/guard/include)

keyweir_add_test(history_verdict SOURCES test_verdict.c LINK history_judge keyweir::keyweir)

add_executable(test_history
  cache_faults.c database_faults.c injector.c instance.c instance_faults.c main.c meddler.c
  network_faults.c reader.c round.c tally.c world.c writer.c)
keyweir_compile_settings(test_history)
target_link_libraries(test_history PRIVATE history_judge test_backends)

set(seed 0)
foreach(setup sqlite-redis sqlite-memcached sqlite-memory sqlite-stream sqlite-tls-stream
              sqlite-cluster-stream postgres-redis postgres-sentinel-stream mysql-cluster
              mysql-sentinel)
  math(EXPR seed "${seed} + 1")
  add_test(NAME history_${setup} COMMAND test_history ${setup} 2 ${seed})
  set_tests_properties(history_${setup} PROPERTIES TIMEOUT 600 PROCESSORS 2)
endforeach()
