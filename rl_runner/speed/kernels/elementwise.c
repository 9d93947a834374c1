/* Those of torch's elementwise operations that give the same bits in any order and on any CPU.

Each is named after torch's, and then the types of its result and its inputs: f for float32, l for int64, b for bool.
None may add to an inexact product, since a compiler is free to fuse the two.
*/

#include <math.h>

#include "vectors.h"

#define OPERANDS 5 /* the result comes first */
#define CHUNK 256

typedef float type_f;
typedef int64_t type_l;
typedef uint8_t type_b;
typedef void Formula(long count, void *const *operands);

/* The inputs are x, y, z and w. The result may lie where one of them does. */
#define FORMULA(name, R, X, Y, Z, W, inputs, value) \
    void each_##name(long count, void *const *operands) { \
        type_##R *result = operands[0]; \
        const type_##X *xs = operands[1]; \
        const type_##Y *ys = operands[inputs > 1 ? 2 : 1]; \
        const type_##Z *zs = operands[inputs > 2 ? 3 : 1]; \
        const type_##W *ws = operands[inputs > 3 ? 4 : 1]; \
        _Pragma("omp simd") for (long i = 0; i < count; i++) { \
            const type_##X x = xs[i]; \
            const type_##Y y = ys[i]; \
            const type_##Z z = zs[i]; \
            const type_##W w = ws[i]; \
            result[i] = value; \
        } \
    }
#define OF_ONE(name, R, X, value) FORMULA(name##_##R##X, R, X, X, X, X, 1, value)
#define OF_TWO(name, R, X, Y, value) FORMULA(name##_##R##X##Y, R, X, Y, X, X, 2, value)
#define OF_THREE(name, R, X, Y, Z, value) FORMULA(name##_##R##X##Y##Z, R, X, Y, Z, X, 3, value)
#define OF_FOUR(name, value) FORMULA(name##_fffff, f, f, f, f, f, 4, value)

/* A NaN on either side comes through. */
#define AT_MOST(most, x) (((most) < (x)) | ((most) != (most)) ? (most) : (x))
#define NO_LESS(least, x) (((least) > (x)) | ((least) != (least)) ? (least) : (x))

#define FOR_ANY(T) \
    OF_ONE(copy, T, T, x) \
    OF_THREE(where, T, b, T, T, x ? y : z) \
    OF_THREE(masked_fill, T, T, b, T, y ? z : x)
FOR_ANY(f) FOR_ANY(l) FOR_ANY(b)

#define FOR_NUMBERS(T) \
    OF_TWO(eq, b, T, T, x == y) OF_TWO(ne, b, T, T, x != y) \
    OF_TWO(lt, b, T, T, x < y) OF_TWO(le, b, T, T, x <= y) \
    OF_TWO(gt, b, T, T, x > y) OF_TWO(ge, b, T, T, x >= y) \
    OF_TWO(minimum, T, T, T, AT_MOST(y, x)) OF_TWO(maximum, T, T, T, NO_LESS(y, x)) \
    OF_THREE(clamp, T, T, T, T, AT_MOST(z, NO_LESS(y, x))) \
    OF_ONE(copy, T, b, x != 0)
FOR_NUMBERS(f) FOR_NUMBERS(l)

OF_TWO(bitwise_and, b, b, b, x & y)
OF_TWO(bitwise_or, b, b, b, x | y)
OF_TWO(logical_and, b, b, b, x & y)
OF_TWO(logical_or, b, b, b, x | y)
OF_ONE(bitwise_not, b, b, !x)

/* Unsigned, so that they wrap as torch's do. */
OF_TWO(add, l, l, l, (uint64_t)x + y)
OF_TWO(sub, l, l, l, (uint64_t)x - y)
OF_TWO(mul, l, l, l, (uint64_t)x * y)

OF_TWO(add, f, f, f, x + y)
OF_TWO(sub, f, f, f, x - y)
OF_TWO(rsub, f, f, f, y - x)
OF_TWO(mul, f, f, f, x * y)
OF_TWO(div, f, f, f, x / y)
OF_ONE(copy, l, f, x)
OF_ONE(neg, f, f, -x)
OF_ONE(abs, f, f, fabsf(x))
OF_ONE(square, f, f, x * x)

/* Before any mean. Huber's has a threshold of 1. A backward pass has the gradient, the two sides and a factor. */
OF_TWO(mse_loss, f, f, f, (x - y) * (x - y))
OF_TWO(huber_loss, f, f, f, fabsf(x - y) < 1 ? 0.5f * (x - y) * (x - y) : fabsf(x - y) - 0.5f)
OF_FOUR(mse_loss_backward, 2 * w * (y - z) * x)
OF_FOUR(huber_loss_backward, w * AT_MOST(1.0f, NO_LESS(-1.0f, y - z)) * x)

typedef struct {
    char *at;
    long size, row, column; /* of an element, and the strides, all in bytes */
} Operand;

/* Its operands follow it. */
typedef struct {
    Formula *formula;
    long operands, rows, columns;
} Operation;

static void move(char *to, long to_stride, const char *from, long from_stride, long count, long size) {
#define MOVE(SIZE) \
    if (size == SIZE) \
        for (long i = 0; i < count; i++) memcpy(to + i * to_stride, from + i * from_stride, SIZE);
    MOVE(1) MOVE(4) MOVE(8)
}

/* A formula needs dense operands, so the others pass through some room. */
static void apply(const Operation *operation, const Operand *operands) {
    int64_t room[OPERANDS][CHUNK];
    void *dense[OPERANDS];
    for (long start = 0; start < operation->columns; start += CHUNK)
        for (long row = 0, count = smaller(CHUNK, operation->columns - start); row < operation->rows; row++) {
            for (long i = operation->operands - 1; i >= 0; i--) {
                const Operand x = operands[i];
                char *at = x.at + row * x.row + start * x.column;
                dense[i] = x.column == x.size ? at : (char *)room[i];
                bool is_stale = row ? x.row : !start || x.column || x.row;
                if (i && dense[i] != at && is_stale) move(dense[i], x.size, at, x.column, count, x.size);
            }
            operation->formula(count, dense);
            const Operand result = operands[0];
            char *at = result.at + row * result.row + start * result.column;
            if (dense[0] != at) move(at, result.column, dense[0], result.size, count, result.size);
        }
}

void apply_all(const char *code, long bytes) {
    for (const char *end = code + bytes; code < end;) {
        const Operation *operation = (const Operation *)code;
        const Operand *operands = (const Operand *)(operation + 1);
        apply(operation, operands);
        code = (const char *)(operands + operation->operands);
    }
}
