// sizes: 3 1536
/* Low-pass filters every channel of an electrode recording with a cascade of second-order recursive sections. */
#include "bench.h"

#define SECTIONS 4

typedef struct {
    float forward[3], feedback[2];
} Section;

static float advance(const Section *section, float *delay, float input) {
    float output = section->forward[0] * input + delay[0];
    delay[0] = section->forward[1] * input - section->feedback[0] * output + delay[1];
    delay[1] = section->forward[2] * input - section->feedback[1] * output;
    return output;
}

MEASURED void filter(int channels, int samples, const Section *sections, float microvolts, const short *recording, float *filtered) {
    // [
    #pragma omp parallel for
    for (int channel = 0; channel < channels; channel++) {
        const short *input = recording + (size_t)channel * samples;
        float *output = filtered + (size_t)channel * samples;
        float delay[SECTIONS][2] = {{0}};
        for (int t = 0; t < samples; t++) {
            float value = microvolts * input[t];
            for (int s = 0; s < SECTIONS; s++) value = advance(&sections[s], delay[s], value);
            output[t] = value;
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int channels = argument(argc, argv, 1), samples = 5000;
    /* An eighth-order Butterworth filter that cuts off at a tenth of the sampling rate. */
    const float damping[SECTIONS] = {1.961571f, 1.662939f, 1.111140f, 0.390181f}, warped = 0.324920f;
    Section sections[SECTIONS];
    short *recording = zeroed(channels * samples, sizeof *recording);
    float *filtered = zeroed(channels * samples, sizeof *filtered);
    for (int s = 0; s < SECTIONS; s++) {
        float squared = warped * warped, scale = 1 / (1 + damping[s] * warped + squared), gain = squared * scale;
        sections[s] = (Section){{gain, 2 * gain, gain}, {2 * (squared - 1) * scale, (1 - damping[s] * warped + squared) * scale}};
    }
    for (int i = 0; i < channels * samples; i++) recording[i] = (int)(next_random() % 4096) - 2048;
    TIME(argument(argc, argv, 2), filter(channels, samples, sections, 0.195f, recording, filtered));
    show(filtered, channels * samples * sizeof *filtered);
}
