keyweir_add_example(gate-only SOURCES gate-only.c catalog.c LINK keyweir::keyweir)

if(TARGET keyweir::sqlite)
  keyweir_add_example(forked-workers SOURCES forked-workers.c LINK keyweir::sqlite)
else()
  message(STATUS "keyweir: leaving out forked-workers, which needs the SQLite adapter")
endif()

pkg_check_modules(KEYWEIR_BESIDE QUIET IMPORTED_TARGET hiredis sqlite3)
if(KEYWEIR_BESIDE_FOUND AND TARGET keyweir::sqlite)
  keyweir_add_example(beside-cache SOURCES beside-cache.c
    LINK keyweir::sqlite PkgConfig::KEYWEIR_BESIDE)
else()
  message(STATUS "keyweir: leaving out beside-cache, which needs hiredis and the SQLite adapter")
endif()

if(NOT TARGET keyweir::memory)
  message(STATUS "keyweir: leaving out wrap-lookup and event-loop, which need the memory adapter")
  return()
endif()
keyweir_add_example(wrap-lookup SOURCES wrap-lookup.c wrap-lookup-flags.c LINK keyweir::memory)
target_link_options(wrap-lookup PRIVATE LINKER:--wrap=main)

pkg_check_modules(KEYWEIR_LIBEVENT QUIET IMPORTED_TARGET libevent_core libevent_pthreads)
if(KEYWEIR_LIBEVENT_FOUND)
  keyweir_add_example(event-loop SOURCES event-loop.c catalog.c
    LINK keyweir::memory PkgConfig::KEYWEIR_LIBEVENT Threads::Threads)
else()
  message(STATUS "keyweir: leaving out event-loop, which needs libevent")
endif()
