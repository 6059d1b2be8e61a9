# The suites that our adapters pass, installed as a static library for people who write their own.
pkg_check_modules(KEYWEIR_CMOCKA QUIET IMPORTED_TARGET cmocka)
if(NOT KEYWEIR_CMOCKA_FOUND)
  message(STATUS "keyweir: leaving out the conformance suites, which need cmocka")
  return()
endif()

set(headers cache_conformance.h feed_conformance.h source_conformance.h key_list.h testing.h)
set(sources cache_conformance.c feed_conformance.c source_conformance.c key_list.c testing.c
            feed_drivers.c source_drivers.c)
list(TRANSFORM headers PREPEND ${PROJECT_SOURCE_DIR}/tests/support/)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/tests/support/)

add_library(keyweir_conformance STATIC ${sources})
keyweir_compile_settings(keyweir_conformance)
target_include_directories(keyweir_conformance PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(keyweir_conformance
  PUBLIC keyweir::keyweir
  PRIVATE $<BUILD_INTERFACE:PkgConfig::KEYWEIR_CMOCKA> $<INSTALL_INTERFACE:-pthread>)
set_target_properties(keyweir_conformance PROPERTIES
  OUTPUT_NAME keyweir-conformance EXPORT_NAME conformance
  EXPORT_PROPERTIES KEYWEIR_MODULES KEYWEIR_MODULES cmocka)

install(TARGETS keyweir_conformance EXPORT keyweir-conformance-targets
  ARCHIVE COMPONENT keyweir-conformance-dev)
install(FILES ${headers}
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/keyweir/conformance COMPONENT keyweir-conformance-dev)
install(EXPORT keyweir-conformance-targets NAMESPACE keyweir::
  DESTINATION ${KEYWEIR_CONFIG_DIR} COMPONENT keyweir-conformance-dev)
keyweir_install_pkg_config(keyweir-conformance cmocka -pthread)
