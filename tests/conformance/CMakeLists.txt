# The outside adapter, against the suites' headers laid out as an install has them.
# tests/packaging builds it against a real install.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/keyweir)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tests/support ${CMAKE_CURRENT_BINARY_DIR}/keyweir/conformance
     SYMBOLIC)
keyweir_add_test(outside_adapter SOURCES outside_adapter.c LINK keyweir::keyweir)
target_include_directories(test_outside_adapter PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
