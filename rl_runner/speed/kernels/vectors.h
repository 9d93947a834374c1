/* Vectors as wide as the instruction set being compiled for, and the activations on them. */

#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__aarch64__)
#include <arm_neon.h>
#define LANES 4
#define REGISTERS 32
#define INTERLEAVE(i) PAIRS(i)
#define ROOT(x) (Vector) vsqrtq_f32((float32x4_t)(x))
#define AT_LEAST(least, x) (Vector) vmaxq_f32((float32x4_t)filled(least), (float32x4_t)(x))
#elif defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define REGISTERS 32
#define INTERLEAVE(i) PAIRS(i), PAIRS(i + 2), PAIRS(i + 4), PAIRS(i + 6)
#define NONZERO_LANES(x) _mm512_cmp_ps_mask(x, filled(0), _CMP_NEQ_UQ)
#define ROOT _mm512_sqrt_ps
#define AT_LEAST(least, x) _mm512_max_ps(filled(least), x) /* in this order NaN comes through */
#else /* AVX2 */
#include <immintrin.h>
#define LANES 8
#define REGISTERS 16
#define NONZERO_LANES(x) _mm256_movemask_ps(_mm256_cmp_ps(x, filled(0), _CMP_NEQ_UQ))
#define ROOT _mm256_sqrt_ps
#define AT_LEAST(least, x) _mm256_max_ps(filled(least), x)
#endif
#define PAIRS(i) i, i + LANES, i + 1, i + 1 + LANES

#define LINE 16 /* floats in a cache line */
#define SIGN 0x80000000u

#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
#if defined(__x86_64__) && !defined(__clang__) /* where GCC would leave each chain of steps whole, one after another */
#define INTERLEAVED OUT_OF_LINE __attribute__((optimize("schedule-insns", "sched-pressure")))
#else
#define INTERLEAVED OUT_OF_LINE
#endif
#define UNROLLED _Pragma("GCC unroll 16")

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int32_t Integers __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));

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

INLINE Integers lane_numbers(void) {
    Integers numbers;
    UNROLLED for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

/* The other lanes are zero. */
INLINE Vector load_some(const float *from, long count) {
    if (count >= LANES) return load(from);
#if LANES == 16
    return _mm512_maskz_loadu_ps((1 << count) - 1, from);
#else
    Vector value = {0};
    for (long lane = 0; lane < count; lane++) value[lane] = from[lane];
    return value;
#endif
}

INLINE void store_some(float *to, Vector value, long count) {
    if (count >= LANES) store(to, value);
#if LANES == 16
    else _mm512_mask_storeu_ps(to, (1 << count) - 1, value);
#else
    else for (long lane = 0; lane < count; lane++) to[lane] = value[lane];
#endif
}

INLINE float total(Vector x) {
#if LANES == 16
    return _mm512_reduce_add_ps(x);
#else
    UNROLLED for (int half = LANES / 2; half; half /= 2)
        UNROLLED for (int lane = 0; lane < half; lane++) x[lane] += x[lane + half];
    return x[0];
#endif
}

INLINE long smaller(long a, long b) { return a < b ? a : b; }

INLINE long parts(long whole, long part) { return (whole + part - 1) / part; }

INLINE Vector filled(float value) { return value - (Vector){0}; }

INLINE Vector where(Integers condition, Vector yes, Vector no) {
    return (Vector)((condition & (Integers)yes) | (~condition & (Integers)no));
}

/* NaN comes through. */
INLINE Vector clamped(Vector x, float least, float most) {
    return where(x < least, filled(least), where(x > most, filled(most), x));
}

/* With x = n log 2 + r, where r is small, this gives exp(r) - 1 and 2^n. x lies below 88. */
INLINE Vector reduced_expm1(Vector x, Vector *power) {
    const float rounder = 12582912.0f; /* 1.5 * 2^23: adding it leaves an integer in the low bits */
    Vector rounded = x * 1.44269504f + rounder, n = rounded - rounder;
    Vector r = x - n * 0.693359375f + n * 2.12194440e-4f; /* log 2 in two parts, the first exact */
    Vector series = filled(1.0f / 5040);
    const float taylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2};
    UNROLLED for (int term = 0; term < 5; term++) series = series * r + taylor[term];
    *power = (Vector)(((Bits)rounded + 127) << 23);
    return series * r * r + r;
}

INLINE Vector expm1_below_zero(Vector x) {
    Vector power, rest = reduced_expm1(AT_LEAST(-30, x), &power);
    return power * rest + (power - 1.0f);
}

INLINE Vector exponential(Vector x) {
    Vector power, rest = reduced_expm1(clamped(x, -87, 87), &power);
    return power * rest + power;
}

/* Each comparison is false for NaN, which must come through. */
INLINE Vector activate(enum Activation activation, Vector x) {
    Integers negative = x < 0.0f;
    if (activation == RELU) return where(negative, filled(0), x);
    if (activation == ELU) return where(negative, expm1_below_zero(x), x);
    if (activation == IDENTITY) return x;
    Vector e = expm1_below_zero(2.0f * (Vector)((Bits)x | SIGN));
    return (Vector)(((Bits)(e / (e + 2.0f)) & ~SIGN) | ((Bits)x & SIGN));
}

/* The gradient before an activation, from the gradient after it and its output. */
INLINE Vector through(enum Activation activation, Vector gradient, Vector output) {
    if (activation == RELU) return where(output <= 0.0f, filled(0), gradient);
    if (activation == ELU) return where(output <= 0.0f, gradient * (output + 1.0f), gradient);
    return activation == TANH ? gradient * (1.0f - output * output) : gradient;
}

INLINE void transpose_square(const float *from, long from_stride, float *to, long to_stride) {
    Vector rows[LANES], mixed[LANES];
#if LANES != 8
    UNROLLED for (int i = 0; i < LANES; i++) rows[i] = load(from + i * from_stride);
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = SHUFFLE(rows[i], rows[i + LANES / 2], INTERLEAVE(0));
            mixed[2 * i + 1] = SHUFFLE(rows[i], rows[i + LANES / 2], INTERLEAVE(LANES / 2));
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
#else /* AVX2 shuffles quickly only within each half of a vector, so the halves are swapped while loading. */
    UNROLLED for (int i = 0; i < LANES; i++) {
        const float *low = from + i % 4 * from_stride + i / 4 * 4;
        __m256 half = _mm256_castps128_ps256(_mm_loadu_ps(low));
        rows[i] = _mm256_insertf128_ps(half, _mm_loadu_ps(low + 4 * from_stride), 1);
    }
    UNROLLED for (int round = 0; round < 2; round++) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            int first = i / 2 * 4 + i % 2;
            mixed[2 * i] = _mm256_unpacklo_ps(rows[first], rows[first + 2]);
            mixed[2 * i + 1] = _mm256_unpackhi_ps(rows[first], rows[first + 2]);
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
#endif
    UNROLLED for (int i = 0; i < LANES; i++) store(to + i * to_stride, rows[i]);
}
