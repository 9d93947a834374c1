/* A matrix product with what follows it, and the steps that the ways of multiplying share. */

#pragma once

#include "vectors.h"

#define ROW_BLOCK 256 /* the most rows of one product, whose partial sums lie on the stack */

typedef struct {
    float *at;
    long row, column; /* strides */
} Matrix;

enum Ending {
    ACTIVATE,   /* c = activation(product + bias) */
    PASS_DOWN,  /* c, an activation's output, becomes the gradient before it */
    ACCUMULATE, /* c += product */
};

/* a (rows x depth) times b (depth x columns) into c, whose rows are dense. */
typedef struct {
    long rows, depth, columns;
    Matrix a, b, c;
    enum Ending ending;
    enum Activation activation;
    const float *bias; /* may be null */
    bool paired;       /* each word of a and of b holds two terms in bfloat16 */
} Product;

INLINE Matrix from(Matrix m, long row, long column) {
    return (Matrix){m.at + row * m.row + column * m.column, m.row, m.column};
}

INLINE Matrix transposed(Matrix m) { return (Matrix){m.at, m.column, m.row}; }

/* A stride of an odd number of cache lines, so that a column does not crowd into a few cache sets. */
INLINE long padded(long width) { return (parts(width, LINE) | 1) * LINE; }

/* Copies a block of b to where it stays in the first cache, with each row filled up to whole vectors by zeros. */
static void pack(Matrix b, long depth, long columns, Vector *packed) {
    long width = parts(columns, LANES) * LANES, done_depth = 0, done_columns = columns / LANES * LANES;
    float *to = (float *)packed;
    if (b.column == 1)
        for (; done_depth < depth; done_depth++)
            for (long j = 0; j < done_columns; j += LANES)
                store(to + done_depth * width + j, load(b.at + done_depth * b.row + j));
    else if (b.row == 1) {
        done_depth = depth / LANES * LANES;
        for (long j = 0; j < done_columns; j += LANES)
            for (long k = 0; k < done_depth; k += LANES)
                transpose_square(b.at + j * b.column + k, b.column, to + k * width + j, width);
    }
    for (long k = done_columns == columns ? done_depth : 0; k < depth; k++) {
        if (done_columns < columns) store(to + k * width + done_columns, filled(0));
        for (long j = k < done_depth ? done_columns : 0; j < columns; j++) to[k * width + j] = *from(b, k, j).at;
    }
}

INLINE void end_vector(enum Ending ending, enum Activation activation, Vector sum, const float *bias, long column,
                       float *row, long count) {
    if (ending == ACTIVATE) sum = activate(activation, bias ? sum + load_some(bias + column, count) : sum);
    else if (ending == PASS_DOWN) sum = through(activation, sum, load_some(row + column, count));
    else sum += load_some(row + column, count);
    store_some(row + column, sum, count);
}

/* Writes finished sums to a row of c, from `column` on. */
OUT_OF_LINE void end_any_row(const Product *p, long row, long column, int vectors, const Vector *sums) {
    for (int v = 0; v < vectors; v++, column += LANES)
        end_vector(p->ending, p->activation, sums[v], p->bias, column, from(p->c, row, 0).at, p->columns - column);
}

/* The same for a constant number of rows and of vectors. The common endings take them straight from the registers. */
INLINE void end_rows(const Product *p, long row, long column, const int rows, const int vectors, const Vector *sums) {
    const Matrix c = from(p->c, row, 0);
    const float *bias = p->bias;
    bool whole = column + vectors * LANES <= p->columns;
#define END(E, A) \
    if (whole && p->ending == E && p->activation == A) { \
        UNROLLED for (int i = 0; i < rows; i++) \
            UNROLLED for (int v = 0; v < vectors; v++) \
                end_vector(E, A, sums[i * vectors + v], bias, column + v * LANES, from(c, i, 0).at, LANES); \
        return; \
    }
#define ENDS(A) END(ACTIVATE, A) END(PASS_DOWN, A)
    END(ACCUMULATE, IDENTITY) ENDS(RELU) ENDS(IDENTITY) END(PASS_DOWN, ELU) END(PASS_DOWN, TANH)
    UNROLLED for (int i = 0; i < rows; i++) {
        Vector spilled[vectors];
        UNROLLED for (int v = 0; v < vectors; v++) spilled[v] = sums[i * vectors + v];
        end_any_row(p, row + i, column, vectors, spilled);
    }
}
