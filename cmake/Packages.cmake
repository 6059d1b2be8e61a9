# `cpack` makes a runtime and a -dev Debian package for each library, so that installing the core,
# or one adapter, brings in no other adapter's client library.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The keyweir maintainers" CACHE STRING "The packages' Maintainer field")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/guard)

get_property(names GLOBAL PROPERTY KEYWEIR_LIBRARIES)
foreach(name ${names})
  get_target_property(file keyweir_${name} OUTPUT_NAME)
  string(TOUPPER ${file}-runtime runtime)
  string(TOUPPER ${file}-dev dev)

  set(CPACK_DEBIAN_${runtime}_PACKAGE_NAME lib${file}${PROJECT_VERSION_MAJOR})
  set(CPACK_DEBIAN_${runtime}_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_${runtime}_DESCRIPTION "The shared library lib${file}.")
  set(CPACK_DEBIAN_${runtime}_PACKAGE_SHLIBDEPS ON)

  set(CPACK_DEBIAN_${dev}_PACKAGE_NAME lib${file}-dev)
  set(CPACK_DEBIAN_${dev}_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_${dev}_DESCRIPTION "Headers, pkg-config file and CMake target for lib${file}.")
  set(CPACK_COMPONENT_${dev}_DEPENDS ${file}-runtime)

  if(NOT name STREQUAL "keyweir")
    set(CPACK_COMPONENT_${runtime}_DEPENDS keyweir-runtime)
    list(APPEND CPACK_COMPONENT_${dev}_DEPENDS keyweir-dev)
  endif()
endforeach()

set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
