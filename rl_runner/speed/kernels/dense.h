/* Products in which every term counts. */

#include "bfloat16.h"
#include "product.h"

/* A tile of sums, and a row of operands, must fit in the registers. */
#define TILE_ROWS 6
#define TILE_VECTORS (REGISTERS / 8)
#define TILE_DEPTH 256
#define NEAR_AT_HAND 16384 /* floats of b, up to which fetching ahead costs more than it saves */

typedef Vector TileRow[TILE_VECTORS];

/* Adds the block of terms that begins at `start` to `partial`. The first block fills it; the last goes on into c. */
INLINE void sum_tile(const Product *p, const Vector *b, long row, long column, long start, TileRow *partial,
                     const int rows, const int vectors) {
    Vector sums[TILE_ROWS * TILE_VECTORS];
#define EACH_SUM UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int v = 0; v < vectors; v++)
#define SUM sums[i * vectors + v]
    EACH_SUM SUM = start ? partial[i][v] : filled(0);
    const float *a = from(p->a, row, start).at;
    const long a_row = p->a.row, a_column = p->a.column;
    long k = smaller(TILE_DEPTH, p->depth - start);
    if (BFLOAT16 && p->paired)
        for (; k; k--, a += a_column, b += vectors) EACH_SUM SUM = add_pairs(SUM, repeated(a + i * a_row), b[v]);
    else
        for (; k; k--, a += a_column, b += vectors) EACH_SUM SUM += a[i * a_row] * b[v];
    if (start + TILE_DEPTH >= p->depth) end_rows(p, row, column, rows, vectors, sums);
    else EACH_SUM partial[i][v] = SUM;
}

/* The sums stay in registers only where the tile's shape is a constant, so each shape gets its own copy. */
OUT_OF_LINE void sum_any_tile(const Product *p, const Vector *b, long row, long column, long start, TileRow *partial,
                              int rows, int vectors) {
#define SHAPE(R, V) \
    if (V <= TILE_VECTORS && rows == R && vectors == V) return sum_tile(p, b, row, column, start, partial, R, V);
#define SHAPES(R) SHAPE(R, 4) SHAPE(R, 3) SHAPE(R, 2) SHAPE(R, 1)
    SHAPES(6) SHAPES(5) SHAPES(4) SHAPES(3) SHAPES(2) SHAPES(1)
}

/* While a tile is summed: its rows of c, and a share of the block of b that is packed next. */
INLINE void fetch_ahead(const Product *p, long row, long column, long columns, long start) {
    bool last = start + TILE_DEPTH >= p->depth;
    for (long i = row; last && i < row + TILE_ROWS; i++)
        for (long j = 0; j < columns; j += LINE) __builtin_prefetch(from(p->c, i, column + j).at);
    if (last && column + columns == p->columns) return;
    Matrix next = last ? from(p->b, 0, column + TILE_VECTORS * LANES) : from(p->b, start + TILE_DEPTH, column);
    const long lines = TILE_DEPTH / LINE;
    for (long i = row; i < row + TILE_ROWS; i++)
        for (long j = 0; j < TILE_VECTORS * LANES; j += LINE) {
            Matrix line = next.column == 1 ? from(next, i, j) : from(next, i % lines * LINE, i / lines + j);
            __builtin_prefetch(line.at, 0, 2);
        }
}

OUT_OF_LINE void multiply_tiles(const Product *p) {
    Vector packed[TILE_DEPTH * TILE_VECTORS];
    TileRow partial[ROW_BLOCK];
    for (long column = 0; column < p->columns; column += TILE_VECTORS * LANES) {
        long columns = smaller(TILE_VECTORS * LANES, p->columns - column), vectors = parts(columns, LANES);
        for (long start = 0; start < p->depth; start += TILE_DEPTH) {
            pack(from(p->b, start, column), smaller(TILE_DEPTH, p->depth - start), columns, packed);
            for (long row = 0; row < p->rows; row += TILE_ROWS) {
                if (p->depth * p->columns > NEAR_AT_HAND) fetch_ahead(p, row, column, columns, start);
                sum_any_tile(p, packed, row, column, start, partial + row, smaller(TILE_ROWS, p->rows - row), vectors);
            }
        }
    }
}

/* Where there are too few rows to repay packing, or too few columns to fill a vector. */
static bool suits_dots(const Product *p) {
    return p->a.column == 1 && p->b.row == 1 && (p->rows <= 4 || p->columns <= LANES / 4);
}

static void multiply_dots(const Product *p) {
    long whole = p->depth / LANES * LANES;
    for (long row = 0; row < p->rows; row++)
        for (long column = 0; column < p->columns; column += LANES) {
            Vector results = {0};
            for (long lane = 0; lane < smaller(LANES, p->columns - column); lane++) {
                const float *a = from(p->a, row, 0).at, *b = from(p->b, 0, column + lane).at;
                Vector sums = {0};
                for (long k = 0; k < whole; k += LANES) sums += load(a + k) * load(b + k);
                float sum = 0;
                UNROLLED for (int i = 0; i < LANES; i++) sum += sums[i];
                for (long k = whole; k < p->depth; k++) sum += a[k] * b[k];
                results[lane] = sum;
            }
            end_any_row(p, row, column, 1, &results);
        }
}
