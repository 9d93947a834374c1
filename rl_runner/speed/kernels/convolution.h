/* A convolution as a linear layer on patches, which are cut a few hundred at a time so that they stay in the cache.

Each sample's row holds its planes one after the other, as torch's images do.
*/

#include "linear.h"

#define RUN 8 /* floats that are copied at once, whatever a patch's width. Later copies overwrite the excess */

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));

typedef struct {
    Stage linear;
    long size, stride, channels, height, width; /* the last two with the padding */
    long down, across, places;                  /* patches in an image */
    long group, band;                           /* done together: small images, or a large one's rows of patches */
    float *image, *slopes;
    int32_t *starts; /* of a patch's lines in the image, from its corner */
    Matrix patches, results;
} Cutter;

static Cutter new_cutter(const Stage *s, long samples) {
    const Geometry g = s->geometry;
    Cutter c = {*s, g.size, g.stride, g.channels, g.height + 2 * g.padding, g.width + 2 * g.padding};
    c.down = (c.height - c.size) / c.stride + 1, c.across = (c.width - c.size) / c.stride + 1;
    c.places = c.down * c.across, c.group = smaller(samples, c.places < ROW_BLOCK ? ROW_BLOCK / c.places : 1);
    c.band = c.places <= ROW_BLOCK ? c.down : c.across < ROW_BLOCK ? ROW_BLOCK / c.across : 1;
    c.linear.inputs = c.channels * c.size * c.size, c.linear.outputs = s->outputs / c.places;
    long image = padded(c.channels * c.height * c.width + RUN), rows = c.group * c.band * c.across;
    long patch = padded(c.linear.inputs + RUN), result = padded(c.linear.outputs);
    c.image = new_room(2 * image + rows * (patch + result) + c.channels * c.size), c.slopes = c.image + image;
    c.patches = (Matrix){c.slopes + image, patch, 1}, c.results = (Matrix){c.patches.at + rows * patch, result, 1};
    c.starts = (int32_t *)(c.results.at + rows * result);
    for (long line = 0; line < c.channels * c.size; line++)
        c.starts[line] = (line / c.size * c.height + line % c.size) * c.width;
    return c;
}

static void clear(const Cutter *c, float *image) {
    memset(image, 0, c->channels * c->height * c->width * sizeof(float));
}

/* Where a line of a sample's row, counted through its planes, lies in the padded image. */
INLINE long start_of(const Cutter *c, Geometry g, long line) {
    return (line / g.height * c->height + line % g.height + g.padding) * c->width + g.padding;
}

static void take_image(const Cutter *c, Geometry g, const float *sample) {
    if (g.padding) clear(c, c->image);
    else memcpy(c->image, sample, g.channels * g.height * g.width * sizeof(float));
    for (long line = 0; g.padding && line < g.channels * g.height; line++)
        memcpy(c->image + start_of(c, g, line), sample + line * g.width, g.width * sizeof(float));
}

#define EACH_PATCH(image)                                                                                              \
    for (long y = top; y < smaller(top + c.band, c.down); y++)                                                         \
        for (float *corner = image + y * c.stride * c.width, *end = corner + c.across * c.stride; corner < end;        \
             corner += c.stride, patch += c.patches.row)

static void cut(const Cutter c, long top, float *patch) {
#define COPY_LINES(floats)                                                                                             \
    EACH_PATCH(c.image) _Pragma("GCC unroll 4") for (long line = 0; line < c.channels * c.size; line++)                \
        memcpy(patch + line * c.size, corner + c.starts[line], floats * sizeof(float))
    if (c.size <= 4) COPY_LINES(4);
    else if (c.size <= RUN) COPY_LINES(RUN);
    else COPY_LINES(c.size);
}

INLINE void paste_lines(const Cutter c, long top, const float *patch, const long size) {
    EACH_PATCH(c.slopes) for (long line = 0; line < c.channels * size; line++) {
        float *to = corner + c.starts[line];
        const float *given = patch + line * size;
        long j = 0;
        UNROLLED for (; j + 4 <= size; j += 4) *(Quad *)(to + j) += *(const Quad *)(given + j);
        UNROLLED for (; j < size; j++) to[j] += given[j];
    }
}

/* The reverse of `cut`, for gradients: adds each patch to its place. */
static void paste(const Cutter c, long top, const float *patch) {
    if (!top) clear(&c, c.slopes);
    if (c.size == 3) paste_lines(c, top, patch, 3);
    else if (c.size == 4) paste_lines(c, top, patch, 4);
    else if (c.size == 5) paste_lines(c, top, patch, 5);
    else paste_lines(c, top, patch, c.size);
}

static void transpose(const float *m, long stride, long rows, long columns, float *to, long to_stride) {
    const long whole_rows = rows / LANES * LANES, whole_columns = columns / LANES * LANES;
    for (long i = 0; i < whole_rows; i += LANES)
        for (long j = 0; j < whole_columns; j += LANES)
            transpose_square(m + i * stride + j, stride, to + j * to_stride + i, to_stride);
    for (long i = 0; i < rows; i++)
        for (long j = i < whole_rows ? whole_columns : 0; j < columns; j++) to[j * to_stride + i] = m[i * stride + j];
}

static void convolution_forward(const Stage *s, const Work *w) {
    const Cutter c = new_cutter(s, w->samples);
    for (long first = 0; first < w->samples; first += c.group)
        for (long top = 0; top < c.down; top += c.band) {
            const long count = smaller(c.group, w->samples - first), each = smaller(c.band, c.down - top) * c.across;
            for (long i = 0; i < count; i++) {
                if (!top) take_image(&c, s->geometry, from(w->below, first + i, 0).at);
                cut(c, top, from(c.patches, i * each, 0).at);
            }
            linear_forward(&c.linear, &(Work){count * each, w->threads, c.patches, c.results});
            for (long i = 0; i < count; i++)
                transpose(from(c.results, i * each, 0).at, c.results.row, each, c.linear.outputs,
                          from(w->above, first + i, top * c.across).at, c.places);
        }
    free(c.image);
}

static void pass_image_down(const Cutter *c, const Stage *s, const Work w, long sample) {
    const long lines = s->geometry.padding ? c->channels * s->geometry.height : 1, length = s->inputs / lines;
    for (long line = 0; line < lines; line++) {
        const float *slopes = c->slopes + start_of(c, s->geometry, line);
        for (long j = 0, at = line * length, count = length; count > 0; j += LANES, at += LANES, count -= LANES) {
            Vector input = load_some(from(w.below, sample, at).at, count);
            pass_down(&w, sample, at, load_some(slopes + j, count), input, count);
        }
    }
}

static void convolution_backward(const Stage *s, const Work *w) {
    const Cutter c = new_cutter(s, w->samples);
    for (long first = 0; first < w->samples; first += c.group)
        for (long top = 0; top < c.down; top += c.band) {
            const long count = smaller(c.group, w->samples - first), each = smaller(c.band, c.down - top) * c.across;
            for (long i = 0; i < count; i++) {
                if (w->gradients[WEIGHT] && !top) take_image(&c, s->geometry, from(w->below, first + i, 0).at);
                if (w->gradients[WEIGHT]) cut(c, top, from(c.patches, i * each, 0).at);
                transpose(from(w->above, first + i, top * c.across).at, c.places, c.linear.outputs, each,
                          from(c.results, i * each, 0).at, c.results.row);
            }
            const Matrix into = w->into.at ? c.patches : (Matrix){0};
            linear_backward(&c.linear, &(Work){
                count * each, w->threads, c.patches, c.results, NULL, w->gradients, into, IDENTITY,
            });
            for (long i = 0; into.at && i < count; i++) {
                paste(c, top, from(c.patches, i * each, 0).at);
                if (top + c.band >= c.down) pass_image_down(&c, s, *w, first + i);
            }
        }
    free(c.image);
}
