keyweir_add_test(sharing SOURCES sharing.c LINK keyweir_common keyweir::keyweir)
