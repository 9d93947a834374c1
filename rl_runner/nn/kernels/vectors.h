/* Vectors as wide as the instruction set being compiled for, and the activations on them. */

#include <stdint.h>
#include <string.h>

/* A tile of TILE_ROWS x TILE_VECTORS sums, and a row of operands, must fit in the registers. */
#define TILE_ROWS 6
#if defined(__AVX512F__)
#define LANES 16
#define TILE_VECTORS 4
#define INTERLEAVE(i) PAIRS(i), PAIRS(i + 2), PAIRS(i + 4), PAIRS(i + 6)
#else /* AVX2 */
#define LANES 8
#define TILE_VECTORS 2
#define INTERLEAVE(i) PAIRS(i), PAIRS(i + 2)
#endif
#define PAIRS(i) i, i + LANES, i + 1, i + 1 + LANES

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int32_t Integers __attribute__((vector_size(4 * LANES)));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Integers){__VA_ARGS__})
#endif

enum Activation { RELU, ELU, TANH, IDENTITY };

INLINE Vector load(const float *from) {
    Vector value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(float *to, Vector value) { memcpy(to, &value, sizeof value); }

INLINE Vector filled(float value) { return value - (Vector){0}; }

INLINE Vector where(Integers condition, Vector yes, Vector no) {
    return (Vector)((condition & (Integers)yes) | (~condition & (Integers)no));
}

/* exp(x) - 1 for x <= 0: with x = n log 2 + r, it is 2^n (exp(r) - 1) + 2^n - 1, and r is small. */
INLINE Vector expm1_below_zero(Vector x) {
    const float rounder = 12582912.0f; /* 1.5 * 2^23: adding it leaves an integer in the low bits */
    x = where(x < -30.0f, filled(-30.0f), x);
    Vector rounded = x * 1.44269504f + rounder, n = rounded - rounder;
    Vector r = x - n * 0.693359375f + n * 2.12194440e-4f; /* log 2 in two parts, the first exact */
    Vector series = filled(1.0f / 5040);
    const float taylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2};
    UNROLLED for (int term = 0; term < 5; term++) series = series * r + taylor[term];
    Vector power = (Vector)((((Integers)rounded + 127) & 255) << 23);
    return power * (series * r * r + r) + (power - 1.0f);
}

/* Each comparison is false for NaN, which must come through. */
INLINE Vector activate(enum Activation activation, Vector x) {
    Integers negative = x < 0.0f;
    if (activation == RELU) return where(negative, filled(0), x);
    if (activation == ELU) return where(negative, expm1_below_zero(where(negative, x, filled(0))), x);
    if (activation == IDENTITY) return x;
    Vector e = expm1_below_zero(2.0f * where(negative, x, -x)), size = -e / (e + 2.0f);
    return where(negative, -size, size);
}

/* The gradient before an activation, from the gradient after it and its output. */
INLINE Vector through(enum Activation activation, Vector gradient, Vector output) {
    if (activation == RELU) return where(output <= 0.0f, filled(0), gradient);
    if (activation == ELU) return where(output <= 0.0f, gradient * (output + 1.0f), gradient);
    return activation == TANH ? gradient * (1.0f - output * output) : gradient;
}

INLINE void transpose_square(const float *from, long from_stride, float *to, long to_stride) {
    Vector rows[LANES], mixed[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) rows[i] = load(from + i * from_stride);
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = SHUFFLE(rows[i], rows[i + LANES / 2], INTERLEAVE(0));
            mixed[2 * i + 1] = SHUFFLE(rows[i], rows[i + LANES / 2], INTERLEAVE(LANES / 2));
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
    UNROLLED for (int i = 0; i < LANES; i++) store(to + i * to_stride, rows[i]);
}
