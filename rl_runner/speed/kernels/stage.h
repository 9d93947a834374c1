/* One layer of a network, with the activation after it. speed/stages.py has the same sums in torch. */

#pragma once

#include "product.h"

enum Kind {
    LINEAR, NOISY, CONVOLUTION, LAYER_NORM, RMS_NORM, L1_NORM, BATCH_NORM, RENORM, FIXED_NORM, COPY, ADD_INPUT,
};
enum Slot { WEIGHT, BIAS, WEIGHT_SCALE, BIAS_SCALE, SLOTS };

typedef struct {
    long channels, height, width, size, stride, padding; /* of a convolution's input, and of its square patches */
} Geometry;

typedef struct {
    long kind, activation, inputs, outputs;
    float *learned[SLOTS]; /* null where it has none */
    float *running_mean, *running_var;
    int64_t *passes;
    double eps, momentum, dropout;
    long warmup, bfloat16;
    Geometry geometry;
} Stage;

/* A stage's share of a pass. Only a linear one takes matrices whose rows are not dense. */
typedef struct {
    long samples, threads;
    Matrix below; /* its input */
    Matrix above; /* forward, its output; backward, the gradient before its activation */
    float *notes; /* what the forward pass leaves for the backward one */
    /* Backward only. Whatever is null is not wanted. */
    float *const *gradients;
    Matrix into; /* for the gradient before `below_activation`; may be `below` itself */
    enum Activation below_activation;
} Work;

INLINE void add_some(float *to, Vector value, long count) { store_some(to, load_some(to, count) + value, count); }

INLINE void pass_down(const Work *w, long row, long column, Vector gradient, Vector input, long count) {
    store_some(from(w->into, row, column).at, through(w->below_activation, gradient, input), count);
}
