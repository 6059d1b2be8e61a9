# A user's project. It builds SOURCE with keyweir::LIBRARY, which it fetches if it is given a GIT_URL.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C CXX)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(keyweir GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(keyweir)
  if(BUILD_SHARED_LIBS OR CMAKE_BUILD_TYPE OR CMAKE_C_FLAGS OR TARGET wrap-lookup)
    message(FATAL_ERROR "keyweir changed the settings of the project that embeds it")
  endif()
else()
  find_package(keyweir 1.0 REQUIRED COMPONENTS ${LIBRARY})
  # Large projects look a package up again in their subfolders.
  file(WRITE ${PROJECT_BINARY_DIR}/again/CMakeLists.txt "find_package(keyweir REQUIRED)\n")
  add_subdirectory(${PROJECT_BINARY_DIR}/again again-build)
endif()

add_executable(program ${SOURCE})
target_link_libraries(program PRIVATE keyweir::${LIBRARY})
