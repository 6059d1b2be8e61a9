# Only the tests need a C++ compiler: keyweir.hpp is installed as it is.
enable_language(CXX)
keyweir_add_test(cpp SOURCES wrapper.cpp LINK keyweir::memory)
set_target_properties(test_cpp PROPERTIES
  CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF)
target_compile_options(test_cpp PRIVATE -Wpedantic -Wconversion -Wshadow)
