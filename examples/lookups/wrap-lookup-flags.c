/* Gives build/wrap-lookup its --help and its sample ids, so that the program itself, which the
 * README shows, holds nothing but the wrapping. The linker's --wrap=main runs this first. */
#include <stdio.h>
#include <string.h>

int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv);

int __wrap_main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0) {
            (void)puts("Usage: wrap-lookup [ID...]  (default: 2 002 999)");
            return 0;
        }
        if (argv[i][0] == '-') {
            (void)fprintf(stderr, "wrap-lookup: unknown flag %s\n", argv[i]);
            return 2;
        }
    }
    static char ids[][4] = {"2", "002", "999"};
    char *sample[] = {argv[0], ids[0], ids[1], ids[2], NULL};
    return argc > 1 ? __real_main(argc, argv) : __real_main(4, sample);
}
