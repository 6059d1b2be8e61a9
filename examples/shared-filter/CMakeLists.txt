if(NOT TARGET keyweir::redis)
  message(STATUS "keyweir: leaving out shared-filter, which needs the redis adapter")
  return()
endif()
keyweir_add_example(shared-filter SOURCES shared_filter.c ../filters/program.c
  LINK keyweir::redis keyweir::keyweir)
