/* A tanh-squashed Gaussian's actions and their log-probabilities. A row of `output` has means, then log deviations. */

#include <math.h>

#include "vectors.h"

/* log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x)). */
INLINE Vector log1p_to_one(Vector x) {
    Vector z = x / (2.0f + x), series = filled(1.0f / 15);
    UNROLLED for (int odd = 13; odd > 0; odd -= 2) series = series * z * z + 1.0f / odd;
    return 2.0f * z * series;
}

/* `lever` gets each action's deviation times its noise. */
void sample_forward(long rows, long width, double least, double most, const float *output, const float *noise,
                    float *action, float *log_prob, float *lever) {
    const float constant = logf(2 * M_PI) / 2 + 2 * M_LN2;
    for (long row = 0; row < rows; row++) log_prob[row] = 0;
    /* Rows are short, so a vector spans several. */
    for (long first = 0, row = 0, column = 0; first < rows * width; first += LANES) {
        long count = smaller(LANES, rows * width - first), row_of[LANES];
        float means[LANES] = {0}, log_stds[LANES] = {0};
        for (long lane = 0; lane < count; lane++) {
            const float *at = output + 2 * width * row + column;
            means[lane] = at[0], log_stds[lane] = at[width], row_of[lane] = row;
            if (++column == width) column = 0, row++;
        }
        Vector log_std = clamped(load(log_stds), least, most), draw = load_some(noise + first, count);
        Vector spread = exponential(log_std) * draw, raw = load(means) + spread, size = where(raw < 0.0f, -raw, raw);
        /* log(1 - tanh(u)^2) = 2 (log 2 - |u| - log(1 + exp(-2 |u|))) */
        Vector terms = 2.0f * (size + log1p_to_one(exponential(-2.0f * size))) - log_std - 0.5f * draw * draw;
        store_some(action + first, activate(TANH, raw), count);
        store_some(lever + first, spread, count);
        for (long lane = 0; lane < count; lane++) log_prob[row_of[lane]] += terms[lane] - constant;
    }
}

void sample_backward(long rows, long width, double least, double most, const float *output, const float *action,
                     const float *lever, const float *of_action, long action_row, long action_column,
                     const float *of_log_prob, long log_prob_row, float *of_output) {
    for (long row = 0; row < rows; row++)
        for (long column = 0; column < width; column++) {
            long at = row * width + column, mean = at + row * width;
            float a = action[at], slope = of_log_prob[row * log_prob_row], log_std = output[mean + width];
            float of_raw = of_action[row * action_row + column * action_column] * (1 - a * a) + slope * 2 * a;
            of_output[mean] = of_raw;
            of_output[mean + width] = log_std < (float)least || log_std > (float)most ? 0 : of_raw * lever[at] - slope;
        }
}
