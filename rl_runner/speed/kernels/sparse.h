/* Products that skip the zeros of a, which after a ReLU are about half of it.

A strip of one row of sums stays in the registers while a bit mask picks its terms from a block of b. Terms are added
in the order of multiply_tiles, so the choice between the two changes no result.
*/

#include <unistd.h>

#include "product.h"

#ifndef NONZERO_LANES /* NEON has no quick way to a bit mask, and half of AVX2's width to repay one */
static bool multiply_strips(const Product *p) { return false; }
#else

#define TERMS 64 /* in a block: the bits of a mask */
#define MOST_BLOCKS 32
#define STRIP_VECTORS (LANES == 8 ? 12 : 8)
#define FEWEST_VECTORS 8 /* with fewer, each addition waits for the one before */
#define SHALLOW 32       /* a depth up to which strips beat tiles even without zeros */

typedef Vector Block[TERMS * STRIP_VECTORS];

static bool strips_pay;

/* Every term is read from the first cache, so a block that overflows it makes strips the slower way,
   except where the second cache keeps up, as Zen 4's does. */
__attribute__((constructor)) static void measure_cache(void) {
    long bytes = 32 << 10;
#ifdef _SC_LEVEL1_DCACHE_SIZE
    if (sysconf(_SC_LEVEL1_DCACHE_SIZE) > 0) bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE);
#endif
    __builtin_cpu_init();
    strips_pay = (long)sizeof(Block) <= bytes * 3 / 4 || __builtin_cpu_is("amd");
}

/* Sets a bit for each term of a block that may be nonzero, NaN included, in a mask for each row. */
static void find_terms(Matrix a, long rows, long depth, uint64_t *masks) {
    long row = 0;
    if (depth == TERMS && a.column == 1)
        for (; row < rows; row++) {
            uint64_t mask = 0;
            UNROLLED for (int k = 0; k < TERMS; k += LANES)
                mask |= (uint64_t)NONZERO_LANES(load(a.at + row * a.row + k)) << k;
            masks[row] = mask;
        }
    else if (depth == TERMS && a.row == 1)
        for (; row + LANES <= rows; row += LANES) {
            Bits low = {0}, high = {0};
            for (long k = 31; k >= 0; k--) { /* a true comparison is -1 */
                low = low + low - (Bits)(load(from(a, row, k).at) != 0);
                high = high + high - (Bits)(load(from(a, row, k + 32).at) != 0);
            }
            for (int lane = 0; lane < LANES; lane++) masks[row + lane] = (uint64_t)high[lane] << 32 | low[lane];
        }
    for (; row < rows; row++) masks[row] = UINT64_MAX >> (TERMS - depth);
}

/* Fetches a row's share of the block of b that is packed next: two cache lines. */
INLINE void fetch_block(Matrix next, long row, const int vectors) {
    const long across = parts(vectors * LANES, 2 * LINE), down = TERMS / (2 * LINE);
    const float *pair = next.column == 1 ? from(next, row / across, row % across * 2 * LINE).at
                                         : from(next, row % down * 2 * LINE, row / down).at;
    __builtin_prefetch(pair, 0, 2);
    __builtin_prefetch(pair + LINE, 0, 2);
}

/* Adds the block of terms that begins at `start` to `partial`. The first block fills it; the last goes on into c. */
INLINE void sum_strips(const Product *p, const Vector *b, long column, long start, const uint64_t *masks,
                       Vector *partial, const int vectors) {
    const long a_column = p->a.column;
    const bool last = start + TERMS >= p->depth;
    const Matrix next_b = last ? from(p->b, 0, column + vectors * LANES) : from(p->b, start + TERMS, column);
    for (long row = 0; row < p->rows; row++, partial += vectors) {
        Vector sums[STRIP_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) sums[v] = start ? partial[v] : filled(0);
        const float *a = from(p->a, row, start).at, *next_c = from(p->c, row + 1, column).at;
        if (a_column == 1) UNROLLED for (int k = 0; k < TERMS; k += LINE) __builtin_prefetch(a + p->a.row + k);
        if (last) UNROLLED for (int j = 0; j < vectors * LANES; j += LINE) __builtin_prefetch(next_c + j);
        fetch_block(next_b, row, vectors);
        for (uint64_t mask = masks[row]; mask; mask &= mask - 1) {
            long k = _tzcnt_u64(mask);
            const Vector *terms = b + k * vectors;
            __asm__("" : "+r"(terms)); /* one address for the whole row, where the compiler would make several */
            UNROLLED for (int v = 0; v < vectors; v++) sums[v] += a[k * a_column] * terms[v];
        }
        if (last) end_rows(p, row, column, 1, vectors, sums);
        else UNROLLED for (int v = 0; v < vectors; v++) partial[v] = sums[v];
    }
}

OUT_OF_LINE void sum_any_strips(const Product *p, const Vector *b, long column, long start, const uint64_t *masks,
                                Vector *partial, int vectors) {
#define WIDTH(V) \
    if (V <= STRIP_VECTORS && vectors == V) sum_strips(p, b, column, start, masks, partial, V);
    WIDTH(4) WIDTH(5) WIDTH(6) WIDTH(7) WIDTH(8) WIDTH(9) WIDTH(10) WIDTH(11) WIDTH(12)
}

/* A glance along a diagonal, which spares dense operands the search for their zeros. */
static bool seems_sparse(const Product *p) {
    long zeros = 0;
    for (long i = 0; i < 32; i++) zeros += *from(p->a, i * p->rows / 32, i * p->depth / 32).at == 0;
    return zeros > 4;
}

/* False, with nothing done, where tiles are faster. */
OUT_OF_LINE bool multiply_strips(const Product *p) {
    long left = parts(p->columns, LANES), blocks = parts(p->depth, TERMS), terms = 0;
    if (!strips_pay || left < FEWEST_VECTORS || blocks > MOST_BLOCKS) return false;
    if (p->depth > SHALLOW && !seems_sparse(p)) return false;
    uint64_t masks[MOST_BLOCKS][ROW_BLOCK];
    for (long block = 0; block < blocks; block++) {
        find_terms(from(p->a, 0, block * TERMS), p->rows, smaller(TERMS, p->depth - block * TERMS), masks[block]);
        for (long row = 0; row < p->rows; row++) terms += __builtin_popcountll(masks[block][row]);
    }
    if (p->depth > SHALLOW && terms > p->rows * p->depth * 3 / 4) return false;

    Block packed;
    Vector partial[ROW_BLOCK * STRIP_VECTORS];
    for (long column = 0, vectors; left; column += vectors * LANES, left -= vectors) {
        vectors = left <= STRIP_VECTORS ? left : left >= STRIP_VECTORS + FEWEST_VECTORS ? STRIP_VECTORS : left / 2;
        long columns = smaller(vectors * LANES, p->columns - column);
        for (long start = 0; start < p->depth; start += TERMS) {
            pack(from(p->b, start, column), smaller(TERMS, p->depth - start), columns, packed);
            sum_any_strips(p, packed, column, start, masks[start / TERMS], partial, vectors);
        }
    }
    return true;
}
#endif
