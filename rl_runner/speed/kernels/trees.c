/* A tree of sums. Its first level has the weights, as floats; each other has doubles, and the last is one node. */

#include <stdint.h>

static double entry(void *const *levels, long level, long at) {
    return level ? ((double *)levels[level])[at] : ((float *)levels[0])[at];
}

/* A slot named twice gets the larger weight. Gives 1, with nothing done, if a slot is not below `size`. */
long tree_set(long depth, long fan_out, void *const *levels, long size, long count, const int64_t *slots,
              const float *weights, long weight_stride) {
    float *leaves = levels[0];
    for (long i = 0; i < count; i++)
        if (slots[i] < 0 || slots[i] >= size) return 1;
    for (long i = 0; i < count; i++) leaves[slots[i]] = weights[i * weight_stride];
    for (long i = 0; i < count; i++)
        if (weights[i * weight_stride] > leaves[slots[i]]) leaves[slots[i]] = weights[i * weight_stride];
    for (long level = 1, span = fan_out; level < depth; level++, span *= fan_out)
        for (long i = 0, done = -1; i < count; i++) {
            long node = slots[i] / span;
            if (node == done) continue;
            double sum = 0;
            for (long child = 0; child < fan_out; child++) sum += entry(levels, level - 1, node * fan_out + child);
            ((double *)levels[level])[done = node] = sum;
        }
    return 0;
}

/* `draws` has a row of shares for each level from the top. Gives 1 if one meets a node without weight. */
long tree_descend(long depth, long fan_out, void *const *levels, long count, const double *draws, int64_t *nodes) {
    for (long i = 0; i < count; i++) nodes[i] = 0;
    for (long level = depth - 1; level >= 0; level--, draws += count)
        for (long i = 0; i < count; i++) {
            double totals[fan_out], sum = 0;
            for (long child = 0; child < fan_out; child++)
                totals[child] = sum += entry(levels, level, nodes[i] * fan_out + child);
            long passed = 0;
            for (long child = 0; child < fan_out; child++) passed += !(totals[child] > draws[i] * sum);
            if (passed == fan_out) return 1;
            nodes[i] = nodes[i] * fan_out + passed;
        }
    return 0;
}
