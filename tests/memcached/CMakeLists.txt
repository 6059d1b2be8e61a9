include(../support/failing_allocator.cmake)

keyweir_add_test(memcached SOURCES memcached.c scripted_server.c
                 LINK keyweir_memcached_objects keyweir::keyweir failing_allocator)
keyweir_add_test(memcached_network SOURCES network.c LINK keyweir::memcached)
