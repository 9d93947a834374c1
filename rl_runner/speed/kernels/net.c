/* The forward and backward passes of a chain of stages.

A "tape" keeps each stage's notes and then its output, but for the last one's. The backward pass turns each output into
its gradient where it lies. The last stage has neither an activation nor dropout.
*/

#include "convolution.h"
#include "linear.h"
#include "norms.h"

#define MOST_TOGETHER 4096 /* rows; see rows_together */
#define BLOCK_TOGETHER 1024

typedef struct {
    long count;
    const Stage *stages;
} Net;

static bool is_row_norm(const Stage *s) { return s->kind >= LAYER_NORM && s->kind <= L1_NORM; }

static bool is_column_norm(const Stage *s) { return s->kind >= BATCH_NORM && s->kind <= FIXED_NORM; }

static long notes_size(const Stage *s, long samples) {
    long size = is_row_norm(s) ? 2 * samples : is_column_norm(s) ? COLUMN_NOTES * padded(s->inputs) : 0;
    return parts(s->kind == NOISY ? noisy_notes(s) : size, LINE) * LINE;
}

/* Where a stage's notes begin. With `level` at the count of stages, the size of the tape. */
long tape_before(const Net *net, long samples, long level) {
    long floats = 0;
    for (long below = 0; below < level; below++) {
        const Stage *s = net->stages + below;
        floats += notes_size(s, samples) + (below + 1 < net->count ? samples * padded(s->outputs) : 0);
    }
    return floats;
}

static Matrix output_of(const Net *net, long samples, float *tape, long level) {
    const Stage *s = net->stages + level;
    return (Matrix){tape + tape_before(net, samples, level) + notes_size(s, samples), padded(s->outputs), 1};
}

/* to = activation(first + second), where the second may be null. */
static void add(long rows, long width, Matrix first, Matrix second, enum Activation activation, Matrix to) {
    for (long row = 0; row < rows; row++)
        for (long j = 0, count = width; count > 0; j += LANES, count -= LANES) {
            Vector sum = load_some(from(first, row, j).at, count);
            if (second.at) sum += load_some(from(second, row, j).at, count);
            store_some(from(to, row, j).at, activate(activation, sum), count);
        }
}

static void copy_backward(const Stage *s, const Work w) {
    for (long row = 0; w.into.at && row < w.samples; row++)
        for (long j = 0, count = s->inputs; count > 0; j += LANES, count -= LANES) {
            Vector slope = load_some(from(w.above, row, j).at, count);
            pass_down(&w, row, j, slope, load_some(from(w.below, row, j).at, count), count);
        }
}

/* Intel's CPUs have the instruction too, but theirs multiplies no faster than float32's. */
long has_quick_bfloat16(void) {
#if LANES == 16
    return BFLOAT16 && __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/* What a stage's dropout does to a dense matrix. */
void drop_as(const Net *net, long level, const uint32_t *seeds, float *x, long samples) {
    drop(net->stages + level, seeds + 2 * level, (Matrix){x, net->stages[level].outputs, 1}, samples, IDENTITY);
}

/* How many rows go through all the stages together. A large batch's outputs would leave the cache between two stages,
   so it goes in blocks where the stages are plain linear ones, whose tape is in proportion to the rows. */
long rows_together(const Net *net, long samples) {
    for (const Stage *s = net->stages; s < net->stages + net->count; s++)
        if (s->kind != LINEAR || s->dropout) return samples;
    return samples > MOST_TOGETHER ? BLOCK_TOGETHER : samples;
}

/* `seeds` has two for each stage if any has dropout, and `normal` a draw for each noisy stage's inputs and outputs.
   Without a `tape` the pass borrows memory, which the last such pass has left in the cache. */
void forward(const Net *net, long samples, float *x, long x_row, long x_column, float *tape, const uint32_t *seeds,
             const float *normal, float *output, long threads) {
    const long block = rows_together(net, samples), outputs = net->stages[net->count - 1].outputs;
    if (block < samples) {
        for (long first = 0; first < samples; first += block)
            forward(net, smaller(block, samples - first), x + first * x_row, x_row, x_column,
                    tape ? tape + tape_before(net, first, net->count) : NULL, NULL, NULL, output + first * outputs,
                    threads);
        return;
    }
    const Matrix input = {x, x_row, x_column};
    float *borrowed = tape ? NULL : (tape = new_room(tape_before(net, samples, net->count)));
    Work w = {samples, threads, input};
    for (long level = 0; level < net->count; level++, w.below = w.above) {
        const Stage *s = net->stages + level;
        w.above = level + 1 == net->count ? (Matrix){output, s->outputs, 1} : output_of(net, samples, tape, level);
        w.notes = tape + tape_before(net, samples, level);
        if (s->kind == LINEAR) linear_forward(s, &w);
        else if (s->kind == NOISY) noisy_forward(s, &w, normal, !borrowed), normal += s->inputs + s->outputs;
        else if (s->kind == CONVOLUTION) convolution_forward(s, &w);
        else if (is_row_norm(s)) row_norm_forward(s, &w);
        else if (is_column_norm(s)) in_bands(band_forward, s, &w);
        else add(samples, s->inputs, w.below, s->kind == ADD_INPUT ? input : (Matrix){0}, s->activation, w.above);
        if (s->dropout) drop(s, seeds + 2 * level, w.above, samples, s->activation);
        if (s->kind == BATCH_NORM || s->kind == RENORM) ++*s->passes;
    }
    free(borrowed);
}

/* Adds to each of `gradients` that is not null, fills `x_gradient` unless it is null, and uses up the tape.
   Only the last stage may add the input. */
void backward(const Net *net, long samples, float *x, long x_row, long x_column, float *tape, const uint32_t *seeds,
              float *gradient, long gradient_row, long gradient_column, float *const *gradients, float *x_gradient,
              long threads) {
    const long block = rows_together(net, samples);
    if (block < samples) {
        for (long first = 0; first < samples; first += block)
            backward(net, smaller(block, samples - first), x + first * x_row, x_row, x_column,
                     tape + tape_before(net, first, net->count), NULL, gradient + first * gradient_row, gradient_row,
                     gradient_column, gradients, x_gradient ? x_gradient + first * net->stages->inputs : NULL, threads);
        return;
    }
    const Matrix last = {gradient, gradient_row, gradient_column};
    Work w = {samples, threads, .above = last};
    for (long level = net->count - 1; level >= 0; level--, w.above = w.into) {
        const Stage *s = net->stages + level;
        w.below = level ? output_of(net, samples, tape, level - 1) : (Matrix){x, x_row, x_column};
        w.into = level ? w.below : (Matrix){x_gradient, s->inputs, 1};
        w.below_activation = level ? s[-1].activation : IDENTITY;
        w.notes = tape + tape_before(net, samples, level);
        w.gradients = gradients + SLOTS * level;
        if (s->dropout) drop(s, seeds + 2 * level, w.above, samples, IDENTITY);
        if (s->kind == LINEAR) linear_backward(s, &w);
        else if (s->kind == NOISY) noisy_backward(s, &w);
        else if (s->kind == CONVOLUTION) convolution_backward(s, &w);
        else if (is_row_norm(s)) row_norm_backward(s, &w);
        else if (is_column_norm(s)) in_bands(band_backward, s, &w);
        else copy_backward(s, w);
    }
    if (x_gradient && net->stages[net->count - 1].kind == ADD_INPUT)
        add(samples, net->stages->inputs, w.into, last, IDENTITY, w.into);
}
