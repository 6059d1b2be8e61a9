# A test that links failing_allocator has its allocations routed through failing_allocator.c.
include_guard(GLOBAL)

add_library(failing_allocator INTERFACE)
foreach(function malloc calloc realloc reallocarray aligned_alloc posix_memalign strdup strndup
                 asprintf vasprintf mmap free)
  target_link_options(failing_allocator INTERFACE LINKER:--wrap=${function})
endforeach()
