/* Matrix products a panel of columns at a time, with what follows a product done while it is in the cache. */

#include "vectors.h"

#define PANEL (LANES * TILE_VECTORS)

/* a (rows x depth, any strides) times b (depth x columns) into c. Rows of b are padded to whole vectors. */
typedef struct {
    long rows, depth, columns; /* columns <= PANEL */
    const float *a;
    long a_row, a_column;
    const float *b;
    long b_row;
    float *c;
    long c_row;
    enum {
        ACTIVATE,    /* c = activation(product + bias); c is padded too */
        PASS_DOWN,   /* c, an activation's output, becomes the gradient before it; c is padded too */
        ACCUMULATE,  /* c += product */
    } ending;
    enum Activation activation;
    const float *bias;
} Product;

typedef Vector Tile[TILE_ROWS][TILE_VECTORS];

INLINE long smaller(long a, long b) { return a < b ? a : b; }

INLINE long vectors_for(long floats) { return (floats + LANES - 1) / LANES; }

INLINE void sum_tile(const Product *p, const float *a, const int rows, const int vectors, Tile result) {
    Tile sums = {0};
    const float *b = p->b;
    const long a_row = p->a_row, a_column = p->a_column, b_row = p->b_row;
    for (long k = p->depth; k; k--, a += a_column, b += b_row) {
        Vector operands[TILE_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) operands[v] = load(b + v * LANES);
        UNROLLED for (int i = 0; i < rows; i++)
            UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] += a[i * a_row] * operands[v];
    }
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int v = 0; v < vectors; v++) result[i][v] = sums[i][v];
}

/* The sums stay in registers only where the tile's shape is a constant, so each shape gets its own copy. */
__attribute__((noinline)) static void sum_any_tile(const Product *p, long first, int rows, int vectors, Tile result) {
    const float *a = p->a + first * p->a_row;
#define SHAPE(R, V) \
    if (V <= TILE_VECTORS && rows == R && vectors == V) sum_tile(p, a, R, V, result);
#define SHAPES(R) SHAPE(R, 1) SHAPE(R, 2) SHAPE(R, 3) SHAPE(R, 4)
    SHAPES(1) SHAPES(2) SHAPES(3) SHAPES(4) SHAPES(5) SHAPES(6)
}

INLINE void end_tile(const Product *p, long first, int rows, int vectors, Tile sums, enum Activation activation) {
    for (int i = 0; i < rows; i++) {
        float *c = p->c + (first + i) * p->c_row;
        if (p->ending == ACTIVATE) {
            float bias = p->bias[first + i];
            for (int v = 0; v < vectors; v++, c += LANES) store(c, activate(activation, sums[i][v] + bias));
        } else if (p->ending == PASS_DOWN) {
            for (int v = 0; v < vectors; v++, c += LANES) store(c, through(activation, sums[i][v], load(c)));
        } else {
            int whole = p->columns / LANES, rest = p->columns % LANES;
            for (int v = 0; v < whole; v++, c += LANES) store(c, load(c) + sums[i][v]);
            for (int lane = 0; lane < rest; lane++) c[lane] += sums[i][whole][lane];
        }
    }
}

static void multiply(Product p) {
    int vectors = vectors_for(p.columns);
    for (long first = 0; first < p.rows; first += TILE_ROWS) {
        int rows = smaller(TILE_ROWS, p.rows - first);
        Tile sums;
        sum_any_tile(&p, first, rows, vectors, sums);
        if (p.activation == RELU) end_tile(&p, first, rows, vectors, sums, RELU);
        else end_tile(&p, first, rows, vectors, sums, p.activation);
    }
}

static void transpose(const float *from, long from_stride, long rows, long columns, float *to, long to_stride) {
    for (long i = 0; i < rows; i += LANES)
        for (long j = 0; j < columns; j += LANES) {
            long height = smaller(LANES, rows - i), width = smaller(LANES, columns - j);
            const float *source = from + i * from_stride + j;
            float *target = to + j * to_stride + i;
            if (height == LANES && width == LANES) transpose_square(source, from_stride, target, to_stride);
            else
                for (long x = 0; x < width; x++)
                    for (long y = 0; y < height; y++) target[x * to_stride + y] = source[y * from_stride + x];
        }
}

/* Transposed, with each row of the result filled up to whole vectors with zeros. */
static void transpose_padded(const float *from, long from_stride, long rows, long columns, float *to, long to_stride) {
    if (rows % LANES)
        for (long j = 0; j < columns; j++) store(to + j * to_stride + rows / LANES * LANES, filled(0));
    transpose(from, from_stride, rows, columns, to, to_stride);
}
