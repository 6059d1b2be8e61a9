if(NOT TARGET keyweir::postgres)
  message(FATAL_ERROR "The tests need the PostgreSQL adapter: install libpq-dev")
endif()
pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)
include(../support/failing_allocator.cmake)

# One program, so that the suites share a cluster, which is slow to make.
keyweir_add_test(postgres
  SOURCES main.c database.c conformance.c spellings.c source.c feed.c install.c outages.c
  LINK keyweir_postgres_objects keyweir::keyweir failing_allocator)
target_compile_definitions(test_postgres PRIVATE SAMPLE="${CMAKE_CURRENT_SOURCE_DIR}/sample.sql")
