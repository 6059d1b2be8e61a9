# tests/examples checks that a guard exports every metric that the rules name.
add_test(NAME alerts COMMAND promtool test rules cases.yml
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
