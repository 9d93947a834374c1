/* Norms over each row, and over each column of a batch. */

#include <math.h>

#include "stage.h"

INLINE Vector centred(const float *at, float mean, long count) {
    Vector x = load_some(at, count) - mean;
    return count >= LANES ? x : where(lane_numbers() < (int32_t)count, x, filled(0));
}

INLINE Vector learned_or(const float *learned, long j, long count, float otherwise) {
    return learned ? load_some(learned + j, count) : filled(otherwise);
}

/* `whole` says that the width is a multiple of the lanes. */
#define ALONG_ROW                                                                                                      \
    _Pragma("GCC unroll 2")                                                                                            \
    for (long j = 0, count = whole ? LANES : width; j < width; j += LANES, count -= !whole * LANES)

/* The notes are each row's mean and its factor. All of those come first, so that no row waits for its own. */
INLINE void norm_rows(const Stage s, const Work w, const bool whole) {
    const long width = s.inputs;
    for (long first = 0; first < w.samples; first += LINE) {
        const long end = smaller(first + LINE, w.samples);
        for (long row = first; row < end; row++) {
            Vector sums = {0};
            if (s.kind == LAYER_NORM) ALONG_ROW sums += load_some(from(w.below, row, j).at, count);
            w.notes[2 * row] = total(sums) / width;
        }
        for (long row = first; row < end; row++) {
            Vector sums = {0};
            ALONG_ROW {
                Vector x = centred(from(w.below, row, j).at, w.notes[2 * row], count);
                sums += s.kind == L1_NORM ? where(x < 0.0f, -x, x) : x * x;
            }
            float size = total(sums) / width, eps = s.eps;
            w.notes[2 * row + 1] = 1 / (s.kind != L1_NORM ? sqrtf(size + eps) : size < eps ? eps : size);
        }
        for (long row = first; row < end; row++) {
            const float mean = w.notes[2 * row], factor = w.notes[2 * row + 1];
            ALONG_ROW {
                Vector y = (load_some(from(w.below, row, j).at, count) - mean) * factor;
                y = y * learned_or(s.learned[WEIGHT], j, count, 1) + learned_or(s.learned[BIAS], j, count, 0);
                store_some(from(w.above, row, j).at, activate(s.activation, y), count);
            }
        }
    }
}

INLINE void norm_rows_backward(const Stage s, const Work w, const bool whole) {
    const long width = s.inputs;
    float *const of_weight = w.gradients[WEIGHT], *const of_bias = w.gradients[BIAS];
    for (long first = 0; first < w.samples; first += LINE) {
        const long end = smaller(first + LINE, w.samples);
        float shifts[LINE], tilts[LINE];
        for (long row = first; row < end; row++) {
            const float mean = w.notes[2 * row], factor = w.notes[2 * row + 1];
            Vector shift = {0}, tilt = {0};
            ALONG_ROW {
                Vector slope = load_some(from(w.above, row, j).at, count);
                Vector normed = (load_some(from(w.below, row, j).at, count) - mean) * factor;
                if (of_weight) add_some(of_weight + j, slope * normed, count);
                if (of_bias) add_some(of_bias + j, slope, count);
                slope *= learned_or(s.learned[WEIGHT], j, count, 1);
                shift += slope, tilt += slope * normed;
            }
            shifts[row - first] = s.kind == LAYER_NORM ? total(shift) / width : 0;
            tilts[row - first] = s.kind == L1_NORM && factor == 1 / (float)s.eps ? 0 : total(tilt) / width;
        }
        for (long row = first; w.into.at && row < end; row++) {
            const float mean = w.notes[2 * row], factor = w.notes[2 * row + 1];
            const float shift = shifts[row - first], tilt = tilts[row - first];
            ALONG_ROW {
                Vector x = load_some(from(w.below, row, j).at, count), pull = (x - mean) * factor;
                if (s.kind == L1_NORM) pull = where(x > 0.0f, filled(1), where(x < 0.0f, filled(-1), x));
                Vector slope = load_some(from(w.above, row, j).at, count) * learned_or(s.learned[WEIGHT], j, count, 1);
                pass_down(&w, row, j, (slope - shift - pull * tilt) * factor, x, count);
            }
        }
    }
}

/* The usual layer norm and TD7's norm each get a copy of the loops in which nothing is left to ask. */
INLINE bool is_usual(const Stage *s) {
    return s->kind == LAYER_NORM && s->inputs % LANES == 0 && s->learned[WEIGHT] && s->learned[BIAS];
}

INLINE bool is_bare_l1(const Stage *s) {
    return s->kind == L1_NORM && s->inputs % LANES == 0 && !s->learned[WEIGHT] && !s->learned[BIAS];
}

static void row_norm_forward(const Stage *stage, const Work *work) {
    Stage s = *stage;
    Work w = *work;
    w.below.column = w.above.column = 1;
    if (is_usual(&s) && s.activation == RELU) norm_rows(s, w, true);
    else if (is_bare_l1(&s) && s.activation == IDENTITY) norm_rows(s, w, true);
    else norm_rows(s, w, false);
}

static void row_norm_backward(const Stage *stage, const Work *work) {
    Stage s = *stage;
    Work w = *work;
    w.below.column = w.above.column = w.into.column = 1;
    if (is_usual(&s) && w.below_activation == IDENTITY) norm_rows_backward(s, w, true);
    else if (is_bare_l1(&s) && w.below_activation == IDENTITY) norm_rows_backward(s, w, true);
    else norm_rows_backward(s, w, false);
}

/* Each column becomes weight * (r (x - mean) + d sqrt(var)) / sqrt(var + r r eps) + bias, where plain batch norm has
   r = 1 and d = 0. The notes are a row for each of these, and two of room. */
enum { MEAN, VAR, R, D, FIRST, SECOND, COLUMN_NOTES };

#define LEAST_VAR 1e-12f
#define BAND 1024 /* the most columns that are finished together */

#define NOTE(which) (w.notes + (which) * padded(s.inputs) + j) /* speed/chain.py reads these too */
#define COLUMNS for (long j = first, count = end - first; count > 0; j += LANES, count -= LANES)
#define CELLS for (long row = 0; row < w.samples; row++) COLUMNS

static void band_forward(const Stage s, const Work w, long first, long end) {
    const float eps = s.eps, momentum = s.momentum, rows = w.samples;
    const bool fixed = s.kind == FIXED_NORM, warm = s.kind == RENORM && *s.passes >= s.warmup;
    COLUMNS {
        store(NOTE(MEAN), fixed ? load_some(s.running_mean + j, count) : filled(0));
        store(NOTE(VAR), fixed ? load_some(s.running_var + j, count) : filled(0));
    }
    if (!fixed) {
        CELLS add_some(NOTE(MEAN), load_some(from(w.below, row, j).at, count), LANES);
        COLUMNS store(NOTE(MEAN), load(NOTE(MEAN)) / rows);
        CELLS {
            Vector gap = load_some(from(w.below, row, j).at, count) - load(NOTE(MEAN));
            add_some(NOTE(VAR), gap * gap, LANES);
        }
        COLUMNS store(NOTE(VAR), load(NOTE(VAR)) / rows);
    }
    COLUMNS {
        Vector mean = load(NOTE(MEAN)), var = load(NOTE(VAR)), r = filled(1), d = filled(0);
        Vector old_mean = load_some(s.running_mean + j, count), old_var = load_some(s.running_var + j, count);
        if (warm) {
            r = clamped(ROOT(var + eps) / ROOT(old_var + eps), 1.0f / 3, 3);
            d = clamped((mean - old_mean) / ROOT(old_var + eps), -5, 5);
        }
        if (!fixed) {
            Vector unbiased = s.kind == BATCH_NORM ? var * (rows / (rows - 1)) : var;
            store_some(s.running_mean + j, old_mean + momentum * (mean - old_mean), count);
            store_some(s.running_var + j, old_var + momentum * (unbiased - old_var), count);
        }
        Vector scale = load_some(s.learned[WEIGHT] + j, count) / ROOT(var + r * r * eps);
        store(NOTE(R), r), store(NOTE(D), d), store(NOTE(FIRST), scale * r);
        store(NOTE(SECOND),
              load_some(s.learned[BIAS] + j, count) + scale * d * ROOT(clamped(var, LEAST_VAR, INFINITY)));
    }
    CELLS {
        Vector y = (load_some(from(w.below, row, j).at, count) - load(NOTE(MEAN))) * load(NOTE(FIRST));
        store_some(from(w.above, row, j).at, activate(s.activation, y + load(NOTE(SECOND))), count);
    }
}

static void band_backward(const Stage s, const Work w, long first, long end) {
    const float eps = s.eps, share = s.kind == FIXED_NORM ? 0 : 1.0f / w.samples;
    Vector gains[BAND / LANES];
    COLUMNS store(NOTE(FIRST), filled(0)), store(NOTE(SECOND), filled(0));
    if (share || w.gradients[WEIGHT] || w.gradients[BIAS]) CELLS {
        Vector slope = load_some(from(w.above, row, j).at, count);
        add_some(NOTE(FIRST), slope, LANES);
        add_some(NOTE(SECOND), slope * (load_some(from(w.below, row, j).at, count) - load(NOTE(MEAN))), LANES);
    }
    COLUMNS {
        Vector sum = load(NOTE(FIRST)), var = load(NOTE(VAR)), r = load(NOTE(R)), d = load(NOTE(D));
        Vector inverse = 1.0f / ROOT(var + r * r * eps), deviation = ROOT(clamped(var, LEAST_VAR, INFINITY));
        Vector of_weight = inverse * (r * load(NOTE(SECOND)) + d * deviation * sum);
        if (w.gradients[WEIGHT]) add_some(w.gradients[WEIGHT] + j, of_weight, count);
        if (w.gradients[BIAS]) add_some(w.gradients[BIAS] + j, sum, count);
        Vector scale = load_some(s.learned[WEIGHT] + j, count) * inverse;
        Vector through_root = where(var < LEAST_VAR, filled(0), d * sum / deviation);
        gains[(j - first) / LANES] = scale * r;
        store(NOTE(FIRST), -share * scale * r * sum);                                 /* by way of the mean */
        store(NOTE(SECOND), share * scale * (through_root - inverse * of_weight)); /* and of the variance */
    }
    if (w.into.at) CELLS {
        Vector x = load_some(from(w.below, row, j).at, count), slope = load_some(from(w.above, row, j).at, count);
        Vector others = (x - load(NOTE(MEAN))) * load(NOTE(SECOND)) + load(NOTE(FIRST));
        pass_down(&w, row, j, slope * gains[(j - first) / LANES] + others, x, count);
    }
}

static void in_bands(void (*band)(Stage, Work, long, long), const Stage *s, const Work *w) {
    const long width = smaller(BAND, parts(s->inputs, w->threads * 8 * LINE) * 8 * LINE);
#pragma omp parallel for num_threads(w->threads) schedule(static) if (w->threads > 1 && s->inputs > width)
    for (long first = 0; first < s->inputs; first += width) band(*s, *w, first, smaller(first + width, s->inputs));
}
