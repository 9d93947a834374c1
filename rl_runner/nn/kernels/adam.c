/* One step of Adam with torch.optim's constants, on gradients and moments that each lie in one block. */

#include <math.h>

#include "vectors.h"

#define BETA_1 0.9
#define BETA_2 0.999

typedef struct {
    long tensors;
    const long *sizes;
    float *const *weights;
    float *gradient, *mean, *square, *steps;
} Adam;

static void clip(float *gradient, long size, double max_norm) {
    Vector sums = {0}, rest = load_some(gradient + size / LANES * LANES, size % LANES);
    for (long i = 0; i + LANES <= size; i += LANES) sums += load(gradient + i) * load(gradient + i);
    double sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane] + rest[lane] * rest[lane];
    float scale = max_norm / (sqrt(sum) + 1e-6);
    if (scale >= 1) return;
    for (long i = 0; i + LANES <= size; i += LANES) store(gradient + i, load(gradient + i) * scale);
    store_some(gradient + size / LANES * LANES, rest * scale, size % LANES);
}

INLINE void move(const Adam *adam, float *weight, long at, long count, float step_size, float root_correction) {
    Vector gradient = load_some(adam->gradient + at, count);
    Vector mean = load_some(adam->mean + at, count), square = load_some(adam->square + at, count);
    mean += (float)(1 - BETA_1) * (gradient - mean);
    square = (float)BETA_2 * square + (float)(1 - BETA_2) * gradient * gradient;
    store_some(adam->mean + at, mean, count);
    store_some(adam->square + at, square, count);
    store_some(weight, load_some(weight, count) - step_size * mean / (ROOT(square) * root_correction + 1e-8f), count);
}

/* A `max_norm` of infinity leaves the gradient as it is. */
void adam_step(const Adam *adam, double lr, double max_norm) {
    long total = 0;
    for (long tensor = 0; tensor < adam->tensors; tensor++) total += adam->sizes[tensor];
    if (!isinf(max_norm)) clip(adam->gradient, total, max_norm);
    double steps = ++*adam->steps;
    float step_size = lr / (1 - pow(BETA_1, steps)), root_correction = 1 / sqrt(1 - pow(BETA_2, steps));
    for (long tensor = 0, start = 0; tensor < adam->tensors; start += adam->sizes[tensor++]) {
        float *weight = adam->weights[tensor];
        long size = adam->sizes[tensor], i = 0;
        for (; i + LANES <= size; i += LANES) move(adam, weight + i, start + i, LANES, step_size, root_correction);
        if (i < size) move(adam, weight + i, start + i, size - i, step_size, root_correction);
    }
}
