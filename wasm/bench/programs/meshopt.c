// Reorders and simplifies a terrain mesh, and runs the SIMD codecs over its vertices.
#include "bench.h"
#include "meshoptimizer.h"
#include <math.h>

enum { SIDE = 256, VERTICES = SIDE * SIDE, INDICES = 6 * (SIDE - 1) * (SIDE - 1), DECODINGS = 400 };

static float positions[VERTICES][4], decoded[VERTICES][4], normals[VERTICES][4];
static int16_t packed_normals[VERTICES][4], unpacked_normals[VERTICES][4];
static unsigned indices[INDICES], ordered[INDICES];
static uint8_t encoded[2 * sizeof positions];

static void make_terrain(void) {
    unsigned *index = indices;
    for (int v = 0; v < VERTICES; v++) {
        int x = v % SIDE, y = v / SIDE;
        float a = x * 0.11f, b = y * 0.07f;
        float position[] = {x, y, 9 * sinf(a) * cosf(b)};
        float normal[] = {sinf(a) * cosf(b), sinf(a) * sinf(b), cosf(a)};
        unsigned quad[] = {v, v + 1, v + SIDE, v + 1, v + SIDE + 1, v + SIDE};
        memcpy(positions[v], position, sizeof position);
        memcpy(normals[v], normal, sizeof normal);
        if (x + 1 < SIDE && y + 1 < SIDE)
            index = (unsigned *)memcpy(index, quad, sizeof quad) + 6;
    }
}

int main(void) {
    make_terrain();
    size_t stride = sizeof *positions;
    bench_start();
    meshopt_optimizeVertexCache(ordered, indices, INDICES, VERTICES);
    size_t kept = meshopt_simplify(indices, ordered, INDICES, *positions, VERTICES, stride,
                                   INDICES / 30 * 3, 0.01f, 0, NULL);
    size_t size = meshopt_encodeVertexBuffer(encoded, sizeof encoded, positions, VERTICES, stride);
    meshopt_encodeFilterOct(packed_normals, VERTICES, 8, 12, *normals);
    for (int round = 0; round < DECODINGS; round++) {
        REQUIRE(meshopt_decodeVertexBuffer(decoded, VERTICES, stride, encoded, size) == 0);
        memcpy(unpacked_normals, packed_normals, sizeof packed_normals);
        meshopt_decodeFilterOct(unpacked_normals, VERTICES, 8);
    }
    bench_end();
    REQUIRE(memcmp(positions, decoded, sizeof decoded) == 0);
    absorb(indices, kept * sizeof *indices);
    absorb(unpacked_normals, sizeof unpacked_normals);
    return check_under_wasi(0x8bad170baf54125e);
}
