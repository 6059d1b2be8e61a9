pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)

set(caches keyweir::memory keyweir::redis keyweir::memcached)
keyweir_add_test(faults_awkward_data SOURCES awkward_data.c LINK ${caches})

add_library(faults_rig OBJECT rig.c database.c)
keyweir_compile_settings(faults_rig)
target_link_libraries(faults_rig PUBLIC
  test_support ${caches} keyweir::sqlite keyweir::postgres PkgConfig::SQLITE PkgConfig::LIBPQ)

keyweir_add_test(faults_cache SOURCES cache_faults.c LINK faults_rig)
keyweir_add_test(faults_storage SOURCES storage_faults.c LINK faults_rig)
