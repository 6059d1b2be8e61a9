#ifndef KW_BASE_HOT_H
#define KW_BASE_HOT_H

/* Inlines a step of a rejection or a hit, so that its values stay in the caller's registers. */
#define KW_HOT static inline __attribute__((always_inline))

#endif
