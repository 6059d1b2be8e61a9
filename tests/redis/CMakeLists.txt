if(NOT TARGET keyweir::redis)
  message(FATAL_ERROR "The tests need the redis adapter, and so hiredis")
endif()

foreach(name cache)
  keyweir_add_test(redis_${name} SOURCES ${name}.c fixture.c LINK keyweir::redis)
endforeach()
