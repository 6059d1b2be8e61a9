pkg_check_modules(KEYWEIR_SQLITE IMPORTED_TARGET sqlite3>=3.37)
if(NOT KEYWEIR_SQLITE_FOUND)
  message(STATUS "keyweir: no SQLite 3.37 or later, so keyweir::sqlite is not built")
  return()
endif()

keyweir_add_library(sqlite
  SOURCES column.c connection.c cursor.c feed.c install.c log.c number.c scan.c source.c
          spelling.c table.c ../common/pool.c
  LINK PkgConfig::KEYWEIR_SQLITE m)
