/* One step of Adam, AdamW or RMSprop, on gradients and moments that each lie in one block. */

#include <math.h>

#include "vectors.h"

typedef struct {
    long tensors;
    const long *sizes;
    float *const *weights;
    float *gradient, *mean, *square, *steps, *unclipped_norm;
} Adam;

static void clip(float *gradient, long size, double max_norm, float *norm) {
    Vector sums = {0}, rest = load_some(gradient + size / LANES * LANES, size % LANES);
    for (long i = 0; i + LANES <= size; i += LANES) sums += load(gradient + i) * load(gradient + i);
    double sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane] + rest[lane] * rest[lane];
    *norm = sqrt(sum);
    float scale = max_norm / (sqrt(sum) + 1e-6);
    if (scale >= 1) return;
    for (long i = 0; i + LANES <= size; i += LANES) store(gradient + i, load(gradient + i) * scale);
    store_some(gradient + size / LANES * LANES, rest * scale, size % LANES);
}

typedef struct {
    float size, root_correction, mean_share, beta_2, square_share, eps, l2, kept;
} Step;

INLINE void move(const Adam *adam, float *weight, long at, long count, Step step) {
    Vector gradient = load_some(adam->gradient + at, count), value = load_some(weight, count);
    Vector mean = load_some(adam->mean + at, count), square = load_some(adam->square + at, count);
    if (step.l2) gradient += step.l2 * value;
    if (step.kept != 1) value *= step.kept;
    mean += step.mean_share * (gradient - mean);
    square = step.beta_2 * square + step.square_share * gradient * gradient;
    store_some(adam->mean + at, mean, count);
    store_some(adam->square + at, square, count);
    store_some(weight, value - step.size * mean / (ROOT(square) * step.root_correction + step.eps), count);
}

INLINE void move_by_rmsprop(const Adam *adam, float *weight, long at, long count, Step step) {
    Vector value = load_some(weight, count), gradient = load_some(adam->gradient + at, count);
    if (step.l2) gradient += step.l2 * value;
    Vector spread = step.beta_2 * load_some(adam->square + at, count) + step.square_share * gradient * gradient;
    store_some(adam->square + at, spread, count);
    if (adam->mean) {
        Vector mean = load_some(adam->mean + at, count);
        mean += step.square_share * (gradient - mean);
        store_some(adam->mean + at, mean, count);
        spread = clamped(spread - mean * mean, 0, INFINITY); /* rounding can take a steady gradient's below zero */
    }
    store_some(weight, value - step.size * gradient / (ROOT(spread) + step.eps), count);
}

INLINE void move_all(const Adam *adam, double max_norm, Step step, const bool by_rmsprop) {
    long size = 0;
    for (long tensor = 0; tensor < adam->tensors; tensor++) size += adam->sizes[tensor];
    if (!isinf(max_norm)) clip(adam->gradient, size, max_norm, adam->unclipped_norm);
#define MOVE(count) (by_rmsprop ? move_by_rmsprop(adam, weight + i, start + i, count, step) \
                                : move(adam, weight + i, start + i, count, step))
    for (long tensor = 0, start = 0; tensor < adam->tensors; start += adam->sizes[tensor++]) {
        float *weight = adam->weights[tensor];
        long size = adam->sizes[tensor], i = 0;
        for (; i + LANES <= size; i += LANES) MOVE(LANES);
        if (i < size) MOVE(size - i);
    }
}

/* Centred if it has a mean. */
void rmsprop_step(const Adam *adam, double lr, double max_norm, double alpha, double eps, double l2) {
    ++*adam->steps;
    move_all(adam, max_norm, (Step){lr, .beta_2 = alpha, .square_share = 1 - alpha, .eps = eps, .l2 = l2}, true);
}

/* A `max_norm` of infinity leaves the gradient as it is. `l2` is Adam's weight decay, and `shrink` is AdamW's. */
void adam_step(const Adam *adam, double lr, double max_norm, double beta_1, double beta_2, double eps, double l2,
               double shrink) {
    double steps = ++*adam->steps;
    Step step = {
        lr / (1 - pow(beta_1, steps)), 1 / sqrt(1 - pow(beta_2, steps)), 1 - beta_1, beta_2, 1 - beta_2, eps, l2,
        1 - lr * shrink,
    };
    move_all(adam, max_norm, step, false);
}
