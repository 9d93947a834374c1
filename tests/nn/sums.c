/* Runs every kernel on fixed numbers, and writes each result as a count and that many floats. See test_neon.py. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "stage.h"

typedef struct {
    long count;
    Stage *stages;
} Net;

typedef struct {
    long tensors, *sizes;
    float **weights, *gradient, *mean, *square, *steps, *unclipped_norm;
} Adam;

long tape_before(Net *, long, long);
void forward(Net *, long, float *, long, long, float *, uint32_t *, float *, float *, long);
void backward(Net *, long, float *, long, long, float *, uint32_t *, float *, long, long, float **, float *, long);
void adam_step(Adam *, double, double, double, double, double, double, double);
void rmsprop_step(Adam *, double, double, double, double, double);
void quantile_loss(long, long, long, long, float *, float *, long, float *, float *);
void sample_forward(long, long, double, double, float *, float *, float *, float *, float *);
void sample_backward(long, long, double, double, float *, float *, float *, float *, long, long, float *, long,
                     float *);
long tree_set(long, long, void **, long, long, int64_t *, float *, long);
long tree_descend(long, long, void **, long, double *, int64_t *);

static float *numbers(long count, float middle, float spread) {
    static uint32_t state;
    float *made = malloc((count + 1) * sizeof(float));
    for (long i = 0; i < count; i++)
        made[i] = middle + spread * (int32_t)(state = state * 1664525 + 1013904223) / 2147483648.0;
    return made;
}

static float *zeros(long count) { return calloc(count + 1, sizeof(float)); }

static void show(const float *values, long count) {
    float length = count;
    fwrite(&length, sizeof length, 1, stdout), fwrite(values, sizeof *values, count, stdout);
}

static void run_chain(long samples, long count, Stage *stages) {
    float *gradients[SLOTS * 9] = {0};
    long sizes[SLOTS * 9];
    int64_t passes = 0;
    for (Stage *s = stages; s < stages + count; s++) {
        Geometry g = s->geometry;
        long across = g.size ? (g.width + 2 * g.padding - g.size) / g.stride + 1 : 1;
        long units = s->outputs / (across * across), depth = g.size ? g.channels * g.size * g.size : s->inputs;
        if (s->kind > CONVOLUTION) depth = 1;
        int learned = s->kind == NOISY ? 4 : s->kind == RMS_NORM ? 1 : s->kind == L1_NORM || s->kind >= COPY ? 0 : 2;
        for (int slot = 0; slot < learned; slot++) {
            long at = SLOTS * (s - stages) + slot;
            sizes[at] = slot % 2 ? units : units * depth;
            s->learned[slot] = numbers(sizes[at], 0, 1 / sqrt(depth)), gradients[at] = zeros(sizes[at]);
        }
        s->running_mean = numbers(units, 0, 1), s->running_var = numbers(units, 1, 0.5), s->passes = &passes;
        s->eps = 1e-3, s->momentum = 0.1;
    }
    Net net = {count, stages};
    long inputs = stages->inputs, outputs = stages[count - 1].outputs;
    float *x = numbers(samples * inputs, 0, 2), *y = zeros(samples * outputs), *x_gradient = zeros(samples * inputs);
    float *tape = zeros(tape_before(&net, samples, count));
    uint32_t seeds[18] = {1, 2, 3, 4};
    forward(&net, samples, x, inputs, 1, tape, seeds, numbers(99, 0, 2), y, 1);
    backward(&net, samples, x, inputs, 1, tape, seeds, numbers(samples * outputs, 0, 1), outputs, 1, gradients,
             x_gradient, 1);
    show(y, samples * outputs), show(x_gradient, samples * inputs);
    for (long at = 0; at < SLOTS * count; at++)
        if (gradients[at]) show(gradients[at], sizes[at]);
    for (Stage *s = stages; s < stages + count; s++)
        if (s->kind == BATCH_NORM || s->kind == RENORM)
            show(s->running_mean, s->inputs), show(s->running_var, s->inputs);
}

#define CHAIN(samples, ...) run_chain(samples, sizeof((Stage[]){__VA_ARGS__}) / sizeof(Stage), (Stage[]){__VA_ARGS__})

int main(void) {
    for (long activation = RELU; activation <= TANH; activation++)
        for (long samples = 1; samples < 300; samples = 6 * samples + 1)
            for (long width = 1; width < 300; width = 4 * width + 1)
                CHAIN(samples, {LINEAR, activation, 7, width}, {LINEAR, activation, width, 22},
                      {LINEAR, IDENTITY, 22, 1});
    CHAIN(9, {LINEAR, IDENTITY, 301, 37, .dropout = 0.3}, {LAYER_NORM, RELU, 37, 37}, {NOISY, ELU, 37, 11},
          {RMS_NORM, IDENTITY, 11, 11}, {L1_NORM, IDENTITY, 11, 11});
    CHAIN(21, {RENORM, IDENTITY, 13, 13}, {LINEAR, RELU, 13, 50}, {BATCH_NORM, RELU, 50, 50},
          {LINEAR, IDENTITY, 50, 13}, {FIXED_NORM, RELU, 13, 13}, {ADD_INPUT, IDENTITY, 13, 13});
    CHAIN(3, {CONVOLUTION, RELU, 2 * 400, 5 * 400, .geometry = {2, 20, 20, 3, 1, 1}},
          {CONVOLUTION, RELU, 5 * 400, 18 * 16, .geometry = {5, 20, 20, 5, 5, 0}}, {COPY, IDENTITY, 288, 288});

    long size = 23;
    float *weight = numbers(size, 0, 1);
    Adam adam = {1, &size, &weight, numbers(size, 0, 1), zeros(size), zeros(size), zeros(1), zeros(1)};
    adam_step(&adam, 0.1, 0.5, 0.9, 0.99, 1e-8, 0.1, 0.1), show(weight, size);
    rmsprop_step(&adam, 0.1, INFINITY, 0.95, 0.01, 0), show(weight, size);

    float *losses = zeros(5), *slopes = zeros(70), *values = numbers(70, 0, 2);
    quantile_loss(5, 14, 7, 9, values, numbers(45, 0, 2), 9, losses, slopes);
    show(losses, 5), show(slopes, 70);

    float *output = numbers(42, 0, 3), *action = zeros(21), *log_prob = zeros(7), *lever = zeros(21);
    sample_forward(7, 3, -2, 2, output, numbers(21, 0, 2), action, log_prob, lever);
    float *of_action = numbers(21, 0, 1), *of_log_prob = numbers(7, 0, 1);
    sample_backward(7, 3, -2, 2, output, action, lever, of_action, 3, 1, of_log_prob, 1, slopes);
    show(action, 21), show(log_prob, 7), show(slopes, 42);

    void *levels[] = {zeros(16), zeros(8)};
    int64_t slots[] = {2, 9, 14, 9}, found[3];
    tree_set(2, 4, levels, 16, 4, slots, numbers(4, 1, 0.5), 1);
    tree_descend(2, 4, levels, 3, (double[]){0.1, 0.5, 0.9, 0.3, 0.3, 0.3}, found);
    show(levels[0], 16), show((float[]){found[0], found[1], found[2]}, 3);
}
