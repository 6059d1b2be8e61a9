cmake_minimum_required(VERSION 3.21)

# The version stands once, in the header that programs see.
file(STRINGS guard/include/keyweir/base.h version REGEX "^#define KW_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version REPLACE "^.* " "")
list(JOIN version . version)

project(keyweir VERSION ${version} LANGUAGES C
        DESCRIPTION "Guards cache-aside services against lookups for keys that do not exist")

option(KEYWEIR_BUILD_EXAMPLES "Build the example programs" ${PROJECT_IS_TOP_LEVEL})
option(KEYWEIR_BUILD_TESTS "Build the tests" OFF)
option(KEYWEIR_BUILD_FUZZERS "Build the libFuzzer targets; the fuzz preset sets what they need" OFF)
option(KEYWEIR_INSTALL "Install the libraries and their headers" ${PROJECT_IS_TOP_LEVEL})
option(KEYWEIR_WERROR "Treat warnings as errors" OFF)
set(KEYWEIR_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_SHARED_LIBS "Build shared libraries" ON)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
include(cmake/Targets.cmake)
if(KEYWEIR_INSTALL)
  include(cmake/Install.cmake)
endif()

add_subdirectory(guard)

# libunistring has no pkg-config file, so adapters and examples link it by name.
find_path(KEYWEIR_UNISTRING_INCLUDE_DIR unistr.h)
find_library(KEYWEIR_UNISTRING_LIBRARY unistring)
if(KEYWEIR_UNISTRING_INCLUDE_DIR AND KEYWEIR_UNISTRING_LIBRARY)
  set(KEYWEIR_UNISTRING_FOUND TRUE)
  cmake_path(GET KEYWEIR_UNISTRING_LIBRARY PARENT_PATH unistring_folder)
  include_directories(${KEYWEIR_UNISTRING_INCLUDE_DIR})
  link_directories(${unistring_folder})
endif()

add_subdirectory(adapters)
if(KEYWEIR_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(KEYWEIR_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(KEYWEIR_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
if(KEYWEIR_INSTALL AND PROJECT_IS_TOP_LEVEL AND BUILD_SHARED_LIBS)
  include(cmake/Packages.cmake)
endif()
