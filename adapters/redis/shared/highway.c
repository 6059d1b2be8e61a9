#include "highway.h"

#include <endian.h>
#include <string.h>

enum { LANES = 4, PACKET_BYTES = 32, FINAL_ROUNDS = 6 };

typedef struct state {
    uint64_t v0[LANES], v1[LANES], mul0[LANES], mul1[LANES];
} state;

static uint64_t swap_halves(uint64_t lane) {
    return lane << 32 | lane >> 32;
}

/* Adds a shuffle of the 16 bytes of two lanes to two others. */
static void add_zipped(uint64_t to[static 2], const uint64_t from[static 2]) {
    static const uint8_t order[16] = {3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7};
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++) {
        to[i / 8] += (from[order[i] / 8] >> (order[i] % 8 * 8) & 0xff) << (i % 8 * 8);
    }
}

static void mix(state *s, const uint64_t lanes[static LANES]) {
    for (size_t i = 0; i < LANES; i++) {
        s->v1[i] += s->mul0[i] + lanes[i];
        s->mul0[i] ^= (s->v1[i] & UINT32_MAX) * (s->v0[i] >> 32);
        s->v0[i] += s->mul1[i];
        s->mul1[i] ^= (s->v0[i] & UINT32_MAX) * (s->v1[i] >> 32);
    }
    for (size_t i = 0; i < LANES; i += 2) {
        add_zipped(s->v0 + i, s->v1 + i);
        add_zipped(s->v1 + i, s->v0 + i);
    }
}

static void mix_packet(state *s, const uint8_t *packet) {
    uint64_t lanes[LANES];
    memcpy(lanes, packet, sizeof lanes);
    for (size_t i = 0; i < LANES; i++) {
        lanes[i] = le64toh(lanes[i]);
    }
    mix(s, lanes);
}

/* Here `count` is from 1 to 31. */
static uint64_t rotate(uint32_t half, size_t count) {
    return half << count | half >> (32 - count);
}

static void mix_tail(state *s, const uint8_t *tail, size_t length) {
    for (size_t i = 0; i < LANES; i++) {
        s->v0[i] += (uint64_t)length << 32 | length;
        s->v1[i] =
            rotate((uint32_t)(s->v1[i] >> 32), length) << 32 | rotate((uint32_t)s->v1[i], length);
    }
    const size_t odd = length % 4;
    const size_t whole = length - odd;
    uint8_t packet[PACKET_BYTES] = {0};
    memcpy(packet, tail, whole);
    if (length >= 16) {
        memcpy(packet + 28, tail + length - 4, 4);
    } else if (odd > 0) {
        packet[16] = tail[whole];
        packet[17] = tail[whole + odd / 2];
        packet[18] = tail[length - 1];
    }
    mix_packet(s, packet);
}

void kw_redisson_hash(kw_bytes message, uint64_t hash[static 2]) {
    static const uint64_t key[LANES] = {0x9e3779b97f4a7c15, 0xf39cc0605cedc834, 0x1082276bf3a27251,
                                        0xf86c6a11d0c18e95};
    state s = {
        .mul0 = {0xdbe6d5d5fe4cce2f, 0xa4093822299f31d0, 0x13198a2e03707344, 0x243f6a8885a308d3},
        .mul1 = {0x3bd39e10cb0ef593, 0xc0acf169b5f18a8c, 0xbe5466cf34e90c6c, 0x452821e638d01377}};
    for (size_t i = 0; i < LANES; i++) {
        s.v0[i] = s.mul0[i] ^ key[i];
        s.v1[i] = s.mul1[i] ^ swap_halves(key[i]);
    }
    const uint8_t *const bytes = message.data;
    size_t done = 0;
    for (; message.length - done >= PACKET_BYTES; done += PACKET_BYTES) {
        mix_packet(&s, bytes + done);
    }
    if (done < message.length) {
        mix_tail(&s, bytes + done, message.length - done);
    }
    for (size_t round = 0; round < FINAL_ROUNDS; round++) {
        mix(&s, (const uint64_t[]){swap_halves(s.v0[2]), swap_halves(s.v0[3]), swap_halves(s.v0[0]),
                                   swap_halves(s.v0[1])});
    }
    for (size_t i = 0; i < 2; i++) {
        hash[i] = s.v0[i] + s.mul0[i] + s.v1[i + 2] + s.mul1[i + 2];
    }
}
