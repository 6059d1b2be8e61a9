#include "base/setup.h"

#include <stdarg.h>
#include <stdio.h>

#define QUIET_PERIOD KW_SECONDS(1)

void kw_log(kw_setup *setup, kw_topic topic, const char *format, ...) {
    if (setup->options.log == NULL) {
        return;
    }
    const kw_instant now = kw_clock_now(&setup->clock);
    kw_instant quiet_until = atomic_load(&setup->quiet_until[topic]);
    if (topic != KW_TOPIC_ADVICE &&
        (now < quiet_until || !atomic_compare_exchange_strong(&setup->quiet_until[topic],
                                                              &quiet_until, now + QUIET_PERIOD))) {
        return;
    }
    char text[KW_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    kw_error line; /* kw_fail keeps control characters out of it */
    (void)kw_fail(&line, KW_OK, "%s: %s", setup->name, text);
    const bool good_news = topic == KW_TOPIC_REBUILT || topic == KW_TOPIC_BREAKER_CLOSED;
    setup->options.log(setup->options.context, good_news ? KW_LOG_INFO : KW_LOG_WARNING,
                       line.message);
}
