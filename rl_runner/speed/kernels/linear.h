/* Linear layers, with their dropout or their noise. Threads share out whole rows of a result, so no sum depends on
their number. */

#pragma once

#include <stdlib.h>

#include "dense.h"
#include "sparse.h"
#include "stage.h"

static float *new_room(long floats) {
    void *room;
    if (posix_memalign(&room, LINE * sizeof(float), floats * sizeof(float))) abort();
    return room;
}

/* Each vector is a long chain of steps that wait for each other, so several go side by side. */
INLINE void activate_rows(const enum Activation activation, Matrix m, long rows, long columns) {
    for (long row = 0; row < rows; row++) {
        float *at = from(m, row, 0).at;
        long j = 0;
        for (; j + 4 * LANES <= columns; j += 4 * LANES)
            UNROLLED for (int k = 0; k < 4 * LANES; k += LANES)
                store(at + j + k, activate(activation, load(at + j + k)));
        for (; j < columns; j += LANES)
            store_some(at + j, activate(activation, load_some(at + j, columns - j)), columns - j);
    }
}

INTERLEAVED void activate_slowly(enum Activation activation, Matrix m, long rows, long columns) {
    if (activation == TANH) activate_rows(TANH, m, rows, columns);
    if (activation == ELU) activate_rows(ELU, m, rows, columns);
}

static void multiply_rows(Product p, long first, long most, bool by_dots) {
    const enum Activation slow = p.ending == ACTIVATE && p.activation != RELU ? p.activation : IDENTITY;
    if (slow != IDENTITY) p.activation = IDENTITY;
    p.a = from(p.a, first, 0), p.c = from(p.c, first, 0), p.rows = smaller(most, p.rows - first);
    if (p.paired) { /* a block of a is paired just before its use, so that the pairs are still in the cache */
        p.a = paired(p.a, p.rows, p.depth, new_room(room_for_pairs(p.rows, p.depth))), p.depth = parts(p.depth, 2);
        multiply_tiles(&p);
        free(p.a.at);
    } else if (by_dots) multiply_dots(&p);
    else if (!multiply_strips(&p)) multiply_tiles(&p);
    activate_slowly(slow, p.c, p.rows, p.columns);
}

static void multiply(Product p, const Stage *s, long threads) {
    if ((p.paired = s->bfloat16 && BFLOAT16))
        p.b = transposed(paired(transposed(p.b), p.columns, p.depth, new_room(room_for_pairs(p.columns, p.depth))));
    bool by_dots = !p.paired && suits_dots(&p);
    long block = smaller(ROW_BLOCK, parts(p.rows, threads * LINE) * LINE);
    if (threads > 1 && p.rows > block) {
#pragma omp parallel for num_threads(threads) schedule(static)
        for (long first = 0; first < p.rows; first += block) multiply_rows(p, first, block, by_dots);
    } else
        for (long first = 0; first < p.rows; first += block) multiply_rows(p, first, block, by_dots);
    if (p.paired) free(p.b.at);
}

INLINE void add_band(Matrix m, long rows, float *sums, const int vectors) {
    Vector totals[vectors];
    UNROLLED for (int v = 0; v < vectors; v++) totals[v] = load(sums + v * LANES);
    for (long row = 0; row < rows; row++)
        UNROLLED for (int v = 0; v < vectors; v++) totals[v] += load(from(m, row, v * LANES).at);
    UNROLLED for (int v = 0; v < vectors; v++) store(sums + v * LANES, totals[v]);
}

static void add_rows(Matrix m, long rows, long columns, float *sums) {
    long j = 0;
    if (m.column == 1) {
        for (; j + 8 * LANES <= columns; j += 8 * LANES) add_band(from(m, 0, j), rows, sums + j, 8);
        for (; j + 2 * LANES <= columns; j += 2 * LANES) add_band(from(m, 0, j), rows, sums + j, 2);
        for (; j + LANES <= columns; j += LANES) add_band(from(m, 0, j), rows, sums + j, 1);
    }
    for (; j < columns; j++) {
        float sum = sums[j];
        for (long row = 0; row < rows; row++) sum += *from(m, row, j).at;
        sums[j] = sum;
    }
}

static void linear_forward(const Stage *s, const Work *w) {
    multiply((Product){
        w->samples, s->inputs, s->outputs, w->below, {s->learned[WEIGHT], 1, s->inputs}, w->above,
        ACTIVATE, s->dropout ? IDENTITY : s->activation, s->learned[BIAS],
    }, s, w->threads);
}

static void linear_backward(const Stage *s, const Work *w) {
    if (w->gradients[WEIGHT])
        multiply((Product){
            s->outputs, w->samples, s->inputs, transposed(w->above), w->below, {w->gradients[WEIGHT], s->inputs, 1},
            ACCUMULATE, IDENTITY,
        }, s, w->threads);
    if (w->gradients[BIAS]) add_rows(w->above, w->samples, s->outputs, w->gradients[BIAS]);
    if (w->into.at)
        multiply((Product){
            w->samples, s->outputs, s->inputs, w->above, {s->learned[WEIGHT], s->inputs, 1}, w->into,
            PASS_DOWN, w->below_activation,
        }, s, w->threads);
}

/* MurmurHash3's finaliser. */
INLINE Bits mixed(Bits x) {
    x = (x ^ x >> 16) * 0x85ebca6b;
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return x ^ x >> 16;
}

/* Which units are dropped is a hash of their place and of two seeds, so that no mask is stored. */
static void drop(const Stage *s, const uint32_t *seeds, Matrix m, long rows, enum Activation activation) {
    const uint32_t bar = s->dropout * 4294967296.0, first = seeds[0], second = seeds[1];
    const float scale = 1 / (1 - s->dropout);
    const long width = s->outputs;
    for (long row = 0; row < rows; row++)
        for (long j = 0; j < width; j += LANES) {
            Bits draw = mixed(mixed((Bits)lane_numbers() + (uint32_t)(row * width + j + first)) ^ second);
            float *at = from(m, row, j).at;
            Vector kept = load_some(at, width - j) * where(draw < bar, filled(0), filled(scale));
            store_some(at, activate(activation, kept), width - j);
        }
}

/* A noisy layer is a linear one whose weight is mean + scale * outer(output noise, input noise). Its notes hold the two
   noises, then that weight and bias, then their gradients. */
static long noisy_notes(const Stage *s) { return s->inputs + s->outputs + 2 * (s->inputs + 1) * s->outputs; }

static Stage as_linear(const Stage *s, float *notes) {
    Stage linear = *s;
    linear.learned[WEIGHT] = notes + s->inputs + s->outputs;
    linear.learned[BIAS] = linear.learned[WEIGHT] + s->inputs * s->outputs;
    return linear;
}

/* How many outputs to take at a time, so that their weights or gradients are still in the second cache when used. */
static long noisy_band(const Stage *s) { return parts(65536, 64 * s->inputs) * 64; }

static void noisy_forward(const Stage *s, const Work *w, const float *normal, bool for_backward) {
    const long inputs = s->inputs, draws = inputs + s->outputs, band = for_backward ? s->outputs : noisy_band(s);
    for (long j = 0; j < draws; j += LANES) {
        Vector x = load_some(normal + j, draws - j), root = ROOT(where(x < 0.0f, -x, x));
        store_some(w->notes + j, where(x < 0.0f, -root, root), draws - j);
    }
    Stage linear = as_linear(s, w->notes);
    for (long first = 0; first < s->outputs; first += band) {
        linear.outputs = smaller(band, s->outputs - first);
        for (long row = 0, i = first; row < linear.outputs; row++, i++) {
            float own = w->notes[inputs + i], *weight = linear.learned[WEIGHT] + row * inputs;
            linear.learned[BIAS][row] = s->learned[BIAS][i] + s->learned[BIAS_SCALE][i] * own;
            for (long j = 0, at = i * inputs; j < inputs; j += LANES, at += LANES) {
                long count = inputs - j;
                Vector noise = load_some(s->learned[WEIGHT_SCALE] + at, count) * load_some(w->notes + j, count) * own;
                store_some(weight + j, load_some(s->learned[WEIGHT] + at, count) + noise, count);
            }
        }
        linear_forward(&linear, &(Work){w->samples, w->threads, w->below, from(w->above, 0, first)});
    }
}

static void noisy_backward(const Stage *s, const Work *w) {
    const long inputs = s->inputs, band = noisy_band(s);
    Stage linear = as_linear(s, w->notes);
    float *bias = linear.learned[BIAS] + s->outputs, *weight = bias + s->outputs, *const *to = w->gradients;
    for (long first = 0; first < s->outputs; first += band) {
        linear.outputs = smaller(band, s->outputs - first);
        memset(bias, 0, (s->outputs + linear.outputs * inputs) * sizeof(float));
        linear_backward(&linear, &(Work){
            w->samples, w->threads, w->below, from(w->above, 0, first), NULL, (float *const[]){weight, bias},
        });
        for (long row = 0, i = first; row < linear.outputs; row++, i++) {
            float noise = w->notes[inputs + i];
            if (to[BIAS]) to[BIAS][i] += bias[row];
            if (to[BIAS_SCALE]) to[BIAS_SCALE][i] += bias[row] * noise;
            for (long j = 0, at = i * inputs; j < inputs; j += LANES, at += LANES) {
                long count = inputs - j;
                Vector slope = load_some(weight + row * inputs + j, count);
                if (to[WEIGHT]) add_some(to[WEIGHT] + at, slope, count);
                if (to[WEIGHT_SCALE])
                    add_some(to[WEIGHT_SCALE] + at, slope * load_some(w->notes + j, count) * noise, count);
            }
        }
    }
    Work down = *w; /* last, since it overwrites the input */
    down.gradients = (float *const[]){NULL, NULL}, linear.outputs = s->outputs;
    linear_backward(&linear, &down);
}
