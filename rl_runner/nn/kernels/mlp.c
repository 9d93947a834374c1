/* The forward and backward passes of a whole MLP.

Activations are kept on a "tape" with a row for each unit and a column for each sample. That way the weights are
read where they lie, and a layer with one output wastes no lanes. Threads share out whole panels of a result, so
no sum depends on their number.
*/

#include "products.h"

#define DEPTH_BLOCK 256 /* samples whose transposed activations a thread holds at once */

typedef struct {
    long layers, activation;
    const long *widths;    /* of the input and of each layer's output */
    float *const *weights; /* weight, bias, weight, ... */
} Net;

typedef struct {
    const Net *net;
    long samples, stride;
    float *tape;
    float *outer; /* a row a sample: the input going forward, the output's gradient going back */
    long outer_stride;
    float *result; /* a row a sample: the output, or the input's gradient */
    float *const *gradients;
    long layer;
} Pass;

/* An odd number of cache lines, so that a panel's rows do not crowd into a few cache sets. */
static long tape_stride(long samples) { return ((samples + 15) / 16 | 1) * 16; }

static long total_width(const Net *net) {
    long units = 0;
    for (long layer = 0; layer <= net->layers; layer++) units += net->widths[layer];
    return units;
}

static float *level(const Pass *pass, long layer) {
    long units = 0;
    for (long below = 0; below < layer; below++) units += pass->net->widths[below];
    return pass->tape + units * pass->stride;
}

static void for_panels(void (*work)(const Pass *, long, long), const Pass *pass, long columns, long threads) {
    if (threads > 1 && columns > PANEL) {
#pragma omp parallel for num_threads(threads) schedule(static)
        for (long first = 0; first < columns; first += PANEL) work(pass, first, smaller(PANEL, columns - first));
    } else
        for (long first = 0; first < columns; first += PANEL) work(pass, first, smaller(PANEL, columns - first));
}

static void read_outer(const Pass *pass, long layer, long first, long count) {
    const float *rows = pass->outer + first * pass->outer_stride;
    transpose_padded(rows, pass->outer_stride, count, pass->net->widths[layer], level(pass, layer) + first, pass->stride);
}

static void write_result(const Pass *pass, long layer, long first, long count) {
    long width = pass->net->widths[layer];
    transpose(level(pass, layer) + first, pass->stride, width, count, pass->result + first * width, width);
}

static void forward_samples(const Pass *pass, long first, long count) {
    const Net *net = pass->net;
    read_outer(pass, 0, first, count);
    for (long layer = 0; layer < net->layers; layer++)
        multiply((Product){
            .rows = net->widths[layer + 1], .depth = net->widths[layer], .columns = count,
            .a = net->weights[2 * layer], .a_row = net->widths[layer], .a_column = 1,
            .b = level(pass, layer) + first, .b_row = pass->stride,
            .c = level(pass, layer + 1) + first, .c_row = pass->stride,
            .ending = ACTIVATE, .bias = net->weights[2 * layer + 1],
            .activation = layer + 1 < net->layers ? net->activation : IDENTITY,
        });
    write_result(pass, net->layers, first, count);
}

/* With no backward pass to come, every panel can use the same few lines of the cache. */
static void forward_samples_untaped(const Pass *pass, long first, long count) {
    Vector tape[total_width(pass->net)][TILE_VECTORS];
    Pass panel = *pass;
    panel.tape = (float *)tape, panel.stride = PANEL;
    panel.outer += first * pass->outer_stride;
    panel.result += first * pass->net->widths[pass->net->layers];
    forward_samples(&panel, 0, count);
}

static void pass_down_samples(const Pass *pass, long first, long count) {
    const Net *net = pass->net;
    long layer = pass->layer;
    multiply((Product){
        .rows = net->widths[layer], .depth = net->widths[layer + 1], .columns = count,
        .a = net->weights[2 * layer], .a_row = 1, .a_column = net->widths[layer],
        .b = level(pass, layer + 1) + first, .b_row = pass->stride,
        .c = level(pass, layer) + first, .c_row = pass->stride,
        .ending = PASS_DOWN, .activation = layer ? net->activation : IDENTITY,
    });
    if (!layer) write_result(pass, 0, first, count);
}

static void add_weight_gradient_of_inputs(const Pass *pass, long first, long count) {
    const long *widths = pass->net->widths, layer = pass->layer;
    Vector inputs[DEPTH_BLOCK][TILE_VECTORS];
    for (long sample = 0; sample < pass->samples; sample += DEPTH_BLOCK) {
        long depth = smaller(DEPTH_BLOCK, pass->samples - sample);
        const float *below = level(pass, layer) + first * pass->stride + sample;
        transpose_padded(below, pass->stride, count, depth, (float *)inputs, PANEL);
        multiply((Product){
            .rows = widths[layer + 1], .depth = depth, .columns = count,
            .a = level(pass, layer + 1) + sample, .a_row = pass->stride, .a_column = 1,
            .b = (float *)inputs, .b_row = PANEL,
            .c = pass->gradients[2 * layer] + first, .c_row = widths[layer],
            .ending = ACCUMULATE, .activation = IDENTITY,
        });
    }
}

static void add_bias_gradient(const Pass *pass) {
    const float *above = level(pass, pass->layer + 1);
    for (long unit = 0; unit < pass->net->widths[pass->layer + 1]; unit++, above += pass->stride) {
        Vector sums = {0};
        for (long sample = 0; sample < pass->samples; sample += LANES) sums += load(above + sample);
        float sum = 0;
        UNROLLED for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
        pass->gradients[2 * pass->layer + 1][unit] += sum;
    }
}

long tape_size(const Net *net, long samples) { return total_width(net) * tape_stride(samples); }

/* `tape` may be null if the widths add up to little enough for the stack. */
void forward(const Net *net, long samples, float *x, long x_stride, float *tape, float *output, long threads) {
    Pass pass = {net, samples, tape_stride(samples), tape, x, x_stride, output, NULL, 0};
    for_panels(tape ? forward_samples : forward_samples_untaped, &pass, samples, threads);
}

/* Adds to each of `gradients` that is not null, fills `x_gradient` unless it is null, and uses up the tape. */
void backward(const Net *net, long samples, float *gradient, long gradient_stride, float *tape,
              float *const *gradients, float *x_gradient, long threads) {
    Pass pass = {net, samples, tape_stride(samples), tape, gradient, gradient_stride, x_gradient, gradients, 0};
    read_outer(&pass, net->layers, 0, samples);
    for (pass.layer = net->layers - 1; pass.layer >= 0; pass.layer--) {
        if (gradients[2 * pass.layer])
            for_panels(add_weight_gradient_of_inputs, &pass, net->widths[pass.layer], threads);
        if (gradients[2 * pass.layer + 1]) add_bias_gradient(&pass);
        if (pass.layer || x_gradient) for_panels(pass_down_samples, &pass, samples, threads);
    }
}
