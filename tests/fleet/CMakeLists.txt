foreach(name cases warm_start)
  keyweir_add_test(fleet_${name} SOURCES test_${name}.c fixture.c LINK test_backends)
endforeach()
target_compile_definitions(test_fleet_cases PRIVATE SANITIZED=$<BOOL:${KEYWEIR_SANITIZE}>)
