// sizes: 1 3000
/* Reed-Solomon parity for the stripes of a storage array, with tables for GF(256), and a CRC-32 of every parity block. */
#include <stdint.h>
#include "bench.h"

#define DATA_BLOCKS 10
#define PARITY_BLOCKS 4
#define BLOCK_BYTES 512

static uint8_t field_exp[512], field_log[256], generator[PARITY_BLOCKS][DATA_BLOCKS];
static uint32_t crc_table[256];

static inline uint8_t field_multiply(uint8_t a, uint8_t b) {
    return a && b ? field_exp[field_log[a] + field_log[b]] : 0;
}

static uint32_t checksum(const uint8_t *bytes, size_t length) {
    uint32_t crc = 0xffffffffu;
    while (length--) crc = crc_table[(crc ^ *bytes++) & 0xff] ^ (crc >> 8);
    return ~crc;
}

MEASURED void encode(size_t stripes, const uint8_t *restrict data, uint8_t *restrict parity, uint32_t *restrict checksums) {
    // [
    #pragma omp parallel for
    for (size_t stripe = 0; stripe < stripes; stripe++) {
        for (int p = 0; p < PARITY_BLOCKS; p++) {
            uint8_t *out = parity + (stripe * PARITY_BLOCKS + p) * BLOCK_BYTES;
            memset(out, 0, BLOCK_BYTES);
            for (int d = 0; d < DATA_BLOCKS; d++) {
                const uint8_t *in = data + (stripe * DATA_BLOCKS + d) * BLOCK_BYTES;
                const uint8_t factor = generator[p][d];
                for (int at = 0; at < BLOCK_BYTES; at++) out[at] ^= field_multiply(factor, in[at]);
            }
            checksums[stripe * PARITY_BLOCKS + p] = checksum(out, BLOCK_BYTES);
        }
    }
    // ]
}

static void make_tables(void) {
    for (int power = 0, value = 1; power < 255; power++) {
        field_exp[power] = field_exp[power + 255] = value;
        field_log[value] = power;
        value = (value << 1) ^ (value & 0x80 ? 0x11d : 0);
    }
    /* A Cauchy matrix, so that any four blocks may be lost. */
    for (int p = 0; p < PARITY_BLOCKS; p++)
        for (int d = 0; d < DATA_BLOCKS; d++) generator[p][d] = field_exp[255 - field_log[(DATA_BLOCKS + p) ^ d]];
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320u : 0);
        crc_table[byte] = crc;
    }
}

int main(int argc, char **argv) {
    const size_t stripes = argument(argc, argv, 1);
    uint8_t *data = zeroed(stripes * DATA_BLOCKS, BLOCK_BYTES), *parity = zeroed(stripes * PARITY_BLOCKS, BLOCK_BYTES);
    uint32_t *checksums = zeroed(stripes * PARITY_BLOCKS, sizeof *checksums);
    make_tables();
    for (size_t at = 0; at < stripes * DATA_BLOCKS * BLOCK_BYTES; at++) data[at] = next_random() >> 24;
    TIME(argument(argc, argv, 2), encode(stripes, data, parity, checksums));
    show(parity, stripes * PARITY_BLOCKS * BLOCK_BYTES);
    show(checksums, stripes * PARITY_BLOCKS * sizeof *checksums);
}
