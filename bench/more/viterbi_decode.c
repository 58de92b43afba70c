// sizes: 2 4000
/* Soft-decision Viterbi decoding of noisy radio frames under GSM's rate-1/2 convolutional code, counting the errors left. */
#include "bench.h"
#include <stdint.h>

#define MEMORY 4
#define STATES (1 << MEMORY)
#define PAYLOAD 184
#define LENGTH (PAYLOAD + MEMORY)
#define GENERATOR_A 0x19
#define GENERATOR_B 0x1b

typedef struct {
    uint8_t sent[PAYLOAD / 8], decoded[PAYLOAD / 8];
    int8_t received[2 * LENGTH];
} Frame;

static inline int parity(unsigned bits) {
    bits ^= bits >> 4;
    bits ^= bits >> 2;
    bits ^= bits >> 1;
    return bits & 1;
}

static inline int agreement(unsigned shift_register, const int8_t *pair) {
    return (parity(shift_register & GENERATOR_A) ? pair[0] : -pair[0]) +
           (parity(shift_register & GENERATOR_B) ? pair[1] : -pair[1]);
}

MEASURED void decode(int count, Frame *frames, long *wrong_bits, int *wrong_frames) {
    long bit_errors = 0;
    int frame_errors = 0;
    // [
    #pragma omp parallel for reduction(+ : bit_errors, frame_errors)
    for (int f = 0; f < count; f++) {
        Frame *frame = &frames[f];
        int metric[STATES], updated[STATES];
        uint16_t decisions[LENGTH];
        for (int state = 0; state < STATES; state++) metric[state] = state == 0 ? 0 : -100000;
        for (int t = 0; t < LENGTH; t++) {
            decisions[t] = 0;
            for (int state = 0; state < STATES; state++) {
                const int via_zero = metric[state >> 1] + agreement(state, &frame->received[2 * t]);
                const int via_one = metric[(state | STATES) >> 1] + agreement(state | STATES, &frame->received[2 * t]);
                updated[state] = via_one > via_zero ? via_one : via_zero;
                decisions[t] |= (via_one > via_zero) << state;
            }
            memcpy(metric, updated, sizeof metric);
        }
        unsigned state = 0, byte = 0;
        int errors = 0;
        for (int t = LENGTH - 1; t >= 0; t--) {
            if (t < PAYLOAD) {
                byte = byte << 1 | (state & 1);
                errors += (state ^ frame->sent[t / 8] >> t % 8) & 1;
                if (t % 8 == 0) frame->decoded[t / 8] = (uint8_t)byte;
            }
            state = state >> 1 | (decisions[t] >> state & 1) << (MEMORY - 1);
        }
        bit_errors += errors;
        if (errors > 0) frame_errors++;
    }
    // ]
    *wrong_bits = bit_errors;
    *wrong_frames = frame_errors;
}

/* The sum of four random bytes is near enough to Gaussian noise. */
static int8_t transmit(int bit) {
    const unsigned draw = next_random();
    const int noise = (int)((draw & 255) + (draw >> 8 & 255) + (draw >> 16 & 255) + (draw >> 24)) - 510;
    return (int8_t)((bit ? 32 : -32) + noise / 6);
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    Frame *frames = zeroed(n, sizeof *frames);
    for (int f = 0; f < n; f++) {
        for (int at = 0; at < PAYLOAD / 8; at++) frames[f].sent[at] = (uint8_t)next_random();
        unsigned shift_register = 0;
        for (int t = 0; t < LENGTH; t++) {
            shift_register = shift_register << 1 | (t < PAYLOAD ? frames[f].sent[t / 8] >> t % 8 & 1 : 0);
            frames[f].received[2 * t] = transmit(parity(shift_register & GENERATOR_A));
            frames[f].received[2 * t + 1] = transmit(parity(shift_register & GENERATOR_B));
        }
    }
    long wrong_bits = 0;
    int wrong_frames = 0;
    TIME(argument(argc, argv, 2), decode(n, frames, &wrong_bits, &wrong_frames));
    show(frames, n * sizeof *frames);
    printf("%ld %d\n", wrong_bits, wrong_frames);
}
