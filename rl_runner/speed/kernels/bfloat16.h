/* Operands rounded to bfloat16, two to a word, which AVX-512 multiplies and adds to float32 sums in one instruction. */

#pragma once

#include "product.h"

#if LANES == 16 && (__GNUC__ >= 11 || __clang_major__ >= 14)
#define BFLOAT16 __builtin_cpu_supports("avx512bf16")

/* As assembly, or all the code around it would have to be compiled for this extension too. */
INLINE Vector add_pairs(Vector sum, Vector a, Vector b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

/* The word as it is: `filled` subtracts, which flushes what looks like a denormal. */
INLINE Vector repeated(const float *word) { return _mm512_set1_ps(*word); }

/* Both rounded to the nearest, and interleaved. */
INLINE Vector pairs_of(Vector first, Vector second) {
    const Integers order = lane_numbers() * 0x10001 + (LANES << 16);
    Vector pairs;
    __asm__("vcvtne2ps2bf16 %1, %2, %0; vpermw %0, %3, %0" : "=&v"(pairs) : "v"(first), "v"(second), "v"(order));
    return pairs;
}
#else
#define BFLOAT16 false
#define add_pairs(sum, a, b) (sum)
#define pairs_of(first, second) (first)
#endif

static void pair_up(const float *first, const float *second, long firsts, long seconds, float *to) {
    for (long j = 0; j < firsts; j += LANES) {
        Vector upper = j < seconds ? load_some(second + j, seconds - j) : filled(0);
        store(to + j, pairs_of(load_some(first + j, firsts - j), upper));
    }
}

static long room_for_pairs(long rows, long depth) { return (rows + 2 * LINE) * (parts(depth, 2) + 2 * LINE); }

/* Each term of a row's first half with its like in the second. One of m's strides is 1, and stays so. */
static Matrix paired(Matrix m, long rows, long depth, float *room) {
    long half = parts(depth, 2);
    Matrix pairs = m.column == 1 ? (Matrix){room, padded(half), 1} : (Matrix){room, 1, padded(rows)};
    if (m.column == 1)
        for (long i = 0; i < rows; i++)
            pair_up(from(m, i, 0).at, from(m, i, half).at, half, depth - half, from(pairs, i, 0).at);
    else
        for (long k = 0; k < half; k++)
            pair_up(from(m, 0, k).at, from(m, 0, half + k).at, rows, half + k < depth ? rows : 0, from(pairs, 0, k).at);
    return pairs;
}
