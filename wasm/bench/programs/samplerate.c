// Resamples stereo sound from 44.1 to 48 kHz with a sinc filter.
#include "bench.h"
#include "samplerate.h"
#include <math.h>

int main(void) {
    enum { CHANNELS = 2, FRAMES = 44100 * 24, ROOM = FRAMES * 9 / 8 };
    float *input = malloc(FRAMES * CHANNELS * sizeof(float));
    float *output = malloc(ROOM * CHANNELS * sizeof(float));
    for (int i = 0; i < FRAMES * CHANNELS; i++)
        input[i] = sinf(i % 4410 * 0.031f) / 2 + next_random() % 1000 / 1e4f;
    SRC_DATA data = {.data_in = input, .data_out = output, .input_frames = FRAMES,
                     .output_frames = ROOM, .src_ratio = 48000.0 / 44100};
    bench_start();
    REQUIRE(src_simple(&data, SRC_SINC_MEDIUM_QUALITY, CHANNELS) == 0);
    bench_end();
    absorb(output, data.output_frames_gen * CHANNELS * sizeof(float));
    return check_under_wasi(0x126eb4a47d7a9fb5);
}
