set(caches keyweir::memory keyweir::redis keyweir::memcached)
keyweir_add_test(faults_awkward_data SOURCES awkward_data.c LINK ${caches})

add_library(faults_rig OBJECT rig.c database.c)
keyweir_compile_settings(faults_rig)
target_link_libraries(faults_rig PUBLIC
  test_sql ${caches} keyweir::sqlite keyweir::postgres)

keyweir_add_test(faults_cache SOURCES cache_faults.c LINK faults_rig)
keyweir_add_test(faults_storage SOURCES storage_faults.c LINK faults_rig)
