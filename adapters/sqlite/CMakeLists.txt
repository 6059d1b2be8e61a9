pkg_check_modules(KEYWEIR_SQLITE IMPORTED_TARGET sqlite3>=3.37)
if(NOT (KEYWEIR_SQLITE_FOUND AND KEYWEIR_UNISTRING_FOUND))
  message(STATUS
    "keyweir: leaving out the SQLite adapter, which needs SQLite 3.37 or later and libunistring")
  return()
endif()

keyweir_add_library(sqlite
  SOURCES column.c connection.c cursor.c feed.c install.c log.c number.c scan.c source.c
          spelling.c table.c
  LINK PkgConfig::KEYWEIR_SQLITE unistring m)
