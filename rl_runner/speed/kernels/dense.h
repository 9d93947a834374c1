/* Products in which every term counts. */

#include "bfloat16.h"
#include "product.h"

/* A tile of sums, and a row of operands, must fit in the registers. */
#define TILE_ROWS 6
#define TILE_VECTORS (REGISTERS / 8)
#define TILE_DEPTH 256

typedef Vector TileRow[TILE_VECTORS];

/* Adds the block of terms that begins at `start` to `partial`, which the first block fills. */
INLINE void sum_tile(const Product *p, const Vector *b, long row, long start, TileRow *partial, const int rows,
                     const int vectors, const bool paired) {
    TileRow sums[TILE_ROWS];
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = start ? partial[i][v] : filled(0);
    const float *a = from(p->a, row, start).at;
    const long a_row = p->a.row, a_column = p->a.column;
    for (long k = smaller(TILE_DEPTH, p->depth - start); k; k--, a += a_column, b += vectors)
        UNROLLED for (int i = 0; i < rows; i++)
            UNROLLED for (int v = 0; v < vectors; v++)
                if (paired) sums[i][v] = add_pairs(sums[i][v], repeated(a + i * a_row), b[v]);
                else sums[i][v] += a[i * a_row] * b[v];
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int v = 0; v < vectors; v++) partial[i][v] = sums[i][v];
}

/* The sums stay in registers only where the tile's shape is a constant, so each shape gets its own copy. */
OUT_OF_LINE void sum_any_tile(const Product *p, const Vector *b, long row, long start, TileRow *partial, int rows,
                              int vectors) {
#define SHAPE(R, V) \
    if (V <= TILE_VECTORS && rows == R && vectors == V) { \
        if (BFLOAT16 && p->paired) sum_tile(p, b, row, start, partial, R, V, true); \
        else sum_tile(p, b, row, start, partial, R, V, false); \
    }
#define SHAPES(R) SHAPE(R, 1) SHAPE(R, 2) SHAPE(R, 3) SHAPE(R, 4)
    SHAPES(1) SHAPES(2) SHAPES(3) SHAPES(4) SHAPES(5) SHAPES(6)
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

INLINE void end_tile(const Product *product, long row, long column, long rows, const int vectors, TileRow *sums) {
    const Product p = *product; /* a copy, which stores to c cannot change */
    for (long i = 0; i < rows; i++) end_row(&p, row + i, column, vectors, sums[i]);
}

OUT_OF_LINE void multiply_tiles(const Product *p) {
    Vector packed[TILE_DEPTH * TILE_VECTORS];
    TileRow partial[ROW_BLOCK];
    for (long column = 0; column < p->columns; column += TILE_VECTORS * LANES) {
        long columns = smaller(TILE_VECTORS * LANES, p->columns - column), vectors = parts(columns, LANES);
        for (long start = 0; start < p->depth; start += TILE_DEPTH) {
            pack(from(p->b, start, column), smaller(TILE_DEPTH, p->depth - start), columns, packed);
            for (long row = 0; row < p->rows; row += TILE_ROWS) {
                long rows = smaller(TILE_ROWS, p->rows - row);
                TileRow *sums = partial + (p->depth > TILE_DEPTH ? row : 0);
                fetch_ahead(p, row, column, columns, start);
                sum_any_tile(p, packed, row, start, sums, rows, vectors);
                if (start + TILE_DEPTH < p->depth) continue;
                if (vectors == TILE_VECTORS) end_tile(p, row, column, rows, TILE_VECTORS, sums);
                else if (vectors == 1) end_tile(p, row, column, rows, 1, sums);
                else if (vectors == 2) end_tile(p, row, column, rows, 2, sums);
                else for (long i = 0; i < rows; i++) end_any_row(p, row + i, column, vectors, sums[i]);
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
