option(KEYWEIR_REDIS_TLS "Support rediss:// URLs, if OpenSSL is installed" ON)

pkg_check_modules(KEYWEIR_HIREDIS IMPORTED_TARGET GLOBAL hiredis>=0.14)
if(NOT (KEYWEIR_HIREDIS_FOUND AND KEYWEIR_UNISTRING_FOUND))
  message(STATUS "keyweir: leaving out the redis adapter, which needs hiredis and libunistring")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c net/*.c shared/*.c)
set(libraries PkgConfig::KEYWEIR_HIREDIS unistring m)

if(KEYWEIR_REDIS_TLS)
  pkg_check_modules(KEYWEIR_OPENSSL IMPORTED_TARGET GLOBAL openssl>=1.1.1)
endif()
if(KEYWEIR_REDIS_TLS AND KEYWEIR_OPENSSL_FOUND)
  list(FILTER sources EXCLUDE REGEX "/tls_absent\\.c$")
  list(APPEND libraries PkgConfig::KEYWEIR_OPENSSL)
else()
  message(STATUS "keyweir: leaving out TLS for Redis, which needs OpenSSL and KEYWEIR_REDIS_TLS")
  list(FILTER sources EXCLUDE REGEX "/tls\\.c$")
endif()

keyweir_add_library(redis SOURCES ${sources} LINK ${libraries})
