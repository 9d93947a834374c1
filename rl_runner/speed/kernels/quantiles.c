/* Losses over pairs, whose tensors would be far larger than their inputs. */

#include "vectors.h"

/* Each row's quantile Huber loss, averaged over its pairs of a value and a target, and its slope in each value. */
void quantile_loss(long rows, long values, long quantiles, long targets, const float *value, const float *target,
                   long target_row, float *loss, float *slope) {
    const float share = 1.0f / (values * targets);
    for (long row = 0; row < rows; row++) loss[row] = 0;
    for (long first = 0; first < values; first += LANES) {
        long count = smaller(LANES, values - first);
        Vector level = {0};
        for (long lane = 0; lane < count; lane++) level[lane] = ((first + lane) % quantiles + 0.5f) / quantiles;
        for (long row = 0; row < rows; row++) {
            Vector own = load_some(value + row * values + first, count), losses = {0}, slopes = {0};
            for (long j = 0; j < targets; j++) {
                Vector gap = target[row * target_row + j] - own, tilt = where(gap < 0.0f, 1.0f - level, level);
                Vector bounded = where(gap > 1.0f, filled(1), where(gap < -1.0f, filled(-1), gap));
                losses += tilt * bounded * (gap - 0.5f * bounded);
                slopes -= tilt * bounded;
            }
            store_some(slope + row * values + first, slopes * share, count);
            for (long lane = 0; lane < count; lane++) loss[row] += losses[lane] * share;
        }
    }
}
