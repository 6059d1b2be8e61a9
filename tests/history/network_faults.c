/* The network between the guards and their servers. Writers and administrators do not cross it. */
#include "network_faults.h"

#include <stdio.h>
#include <string.h>

static test_proxy *some_proxy(injector *injector) {
    const network *links = injector->target;
    test_proxy *chosen =
        links->database != NULL && (links->cache == NULL || one_in(&injector->dice, 2))
            ? links->database
            : links->cache;
    note(injector->world, "  to the %s", chosen == links->database ? "database" : "cache");
    return chosen;
}

/* From a round trip that hardly shows to one that is longer than max_lag. */
static void delay(injector *injector) {
    test_proxy *proxy = some_proxy(injector);
    test_proxy_delay(proxy, KW_MILLISECONDS(1 << roll(&injector->dice, 6)));
    let_it_last(injector);
    let_it_last(injector);
    test_proxy_delay(proxy, 0);
}

/* The connections that were open stay half-open afterwards. Those to the database are then reset,
 * since a scan gives a silent one more time than a round has. */
static void fall_silent(injector *injector) {
    test_proxy *proxy = some_proxy(injector);
    test_proxy_silence(proxy, true);
    let_it_last(injector);
    test_proxy_silence(proxy, false);
    if (proxy == ((const network *)injector->target)->database) {
        let_it_last(injector);
        test_proxy_cut_connections(proxy);
    }
}

test_proxy *network_put_before(const test_server *server, char *url, size_t size) {
    if (server == NULL) {
        return NULL;
    }
    test_proxy *proxy = test_proxy_start(server->port);
    snprintf(url, size, "%s", test_proxy_url(proxy, server->url));
    return proxy;
}

void network_fill_deck(injector *injector, network *links) {
    injector->target = links;
    injector->longest_rest = KW_MILLISECONDS(2400);
    if (links->database != NULL || links->cache != NULL) {
        injector_add(injector, NETWORK_DELAYED, delay);
        injector_add(injector, NETWORK_SILENT, fall_silent);
    }
}
