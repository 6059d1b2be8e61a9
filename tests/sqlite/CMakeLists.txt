if(NOT TARGET keyweir::sqlite)
  message(FATAL_ERROR "The tests need SQLite 3.37 or later")
endif()
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)

add_library(sqlite_fixture OBJECT fixture.c)
keyweir_compile_settings(sqlite_fixture)
target_link_libraries(sqlite_fixture PUBLIC test_support keyweir::sqlite PkgConfig::SQLITE)

foreach(part conformance source spelling feed)
  keyweir_add_test(sqlite_${part} SOURCES ${part}_test.c LINK sqlite_fixture)
endforeach()
target_compile_definitions(test_sqlite_feed PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")

include(../support/failing_allocator.cmake)
keyweir_add_test(sqlite_allocation SOURCES allocation_test.c fixture.c
                 LINK keyweir_sqlite_objects keyweir::keyweir failing_allocator)
