/* The forward and backward passes of a whole MLP.

The hidden layers' activations are kept on a "tape", with a row for each sample. Threads share out whole rows of a
result, so no sum depends on their number.
*/

#include "dense.h"
#include "sparse.h"

typedef struct {
    long layers, activation;
    const long *widths;    /* of the input and of each layer's output */
    float *const *weights; /* weight, bias, weight, ... */
} Net;

static void multiply_rows(Product p, long first, long most, bool by_dots) {
    p.a = from(p.a, first, 0), p.c = from(p.c, first, 0), p.rows = smaller(most, p.rows - first);
    if (by_dots) multiply_dots(&p);
    else if (!multiply_strips(&p)) multiply_tiles(&p);
}

static void multiply(Product p, long threads) {
    bool by_dots = suits_dots(&p);
    long block = smaller(ROW_BLOCK, parts(p.rows, threads * LINE) * LINE);
    if (threads > 1 && p.rows > block) {
#pragma omp parallel for num_threads(threads) schedule(static)
        for (long first = 0; first < p.rows; first += block) multiply_rows(p, first, block, by_dots);
    } else
        for (long first = 0; first < p.rows; first += block) multiply_rows(p, first, block, by_dots);
}

/* An odd number of cache lines, so that a column does not crowd into a few cache sets. */
static long tape_stride(long width) { return (parts(width, LINE) | 1) * LINE; }

static long tape_before(const Net *net, long samples, long level) {
    long floats = 0;
    for (long below = 1; below < level; below++) floats += samples * tape_stride(net->widths[below]);
    return floats;
}

static Matrix hidden(const Net *net, long samples, float *tape, long level) {
    return (Matrix){tape + tape_before(net, samples, level), tape_stride(net->widths[level]), 1};
}

static void add_rows(Matrix m, long rows, long columns, float *sums) {
    long whole = m.column == 1 ? columns / LANES * LANES : 0;
    for (long row = 0; row < rows; row++)
        for (long j = 0; j < whole; j += LANES) store(sums + j, load(sums + j) + load(from(m, row, j).at));
    for (long j = whole; j < columns; j++) {
        float sum = sums[j];
        for (long row = 0; row < rows; row++) sum += *from(m, row, j).at;
        sums[j] = sum;
    }
}

long tape_size(const Net *net, long samples) { return tape_before(net, samples, net->layers); }

void forward(const Net *net, long samples, float *x, long x_row, long x_column, float *tape, float *output,
             long threads) {
    Matrix below = {x, x_row, x_column};
    for (long layer = 0; layer < net->layers; layer++) {
        long inputs = net->widths[layer], outputs = net->widths[layer + 1], last = layer + 1 == net->layers;
        Matrix above = last ? (Matrix){output, outputs, 1} : hidden(net, samples, tape, layer + 1);
        multiply((Product){
            samples, inputs, outputs, below, {net->weights[2 * layer], 1, inputs}, above,
            ACTIVATE, last ? IDENTITY : net->activation, net->weights[2 * layer + 1],
            .a_has_zeros = layer && net->activation == RELU,
        }, threads);
        below = above;
    }
}

/* Adds to each of `gradients` that is not null, fills `x_gradient` unless it is null, and uses up the tape. */
void backward(const Net *net, long samples, float *x, long x_row, long x_column, float *tape, float *gradient,
              long gradient_row, long gradient_column, float *const *gradients, float *x_gradient, long threads) {
    Matrix above = {gradient, gradient_row, gradient_column};
    for (long layer = net->layers - 1; layer >= 0; layer--) {
        long inputs = net->widths[layer], outputs = net->widths[layer + 1];
        bool has_zeros = layer + 1 < net->layers && net->activation == RELU;
        Matrix below = layer ? hidden(net, samples, tape, layer) : (Matrix){x, x_row, x_column};
        if (gradients[2 * layer])
            multiply((Product){
                outputs, samples, inputs, transposed(above), below, {gradients[2 * layer], inputs, 1},
                ACCUMULATE, IDENTITY, .a_has_zeros = has_zeros,
            }, threads);
        if (gradients[2 * layer + 1]) add_rows(above, samples, outputs, gradients[2 * layer + 1]);
        if (!layer) below = (Matrix){x_gradient, inputs, 1};
        if (below.at)
            multiply((Product){
                samples, outputs, inputs, above, {net->weights[2 * layer], inputs, 1}, below,
                PASS_DOWN, layer ? net->activation : IDENTITY, .a_has_zeros = has_zeros,
            }, threads);
        above = below;
    }
}
