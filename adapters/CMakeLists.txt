# An adapter whose client library is missing says so and defines no target.
foreach(adapter memory redis memcached sqlite postgres)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${adapter}/CMakeLists.txt)
    add_subdirectory(${adapter})
  endif()
endforeach()
