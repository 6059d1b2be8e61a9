# An example whose libraries are missing says so and is left out.
foreach(group lookups filters shared-filter product-service)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${group}/CMakeLists.txt)
    add_subdirectory(${group})
  endif()
endforeach()
