/* Small kernels, most with a mistake about layout that real ones make. */

#include <math.h>
#include <stdint.h>

/* Right, if it is given the true strides. */
void scale(const float *x, long x_row, long x_column, const float *weight, long weight_step,
           float *out, long out_row, long out_column, long rows, long columns) {
    for (long i = 0; i < rows; i++)
        for (long j = 0; j < columns; j++)
            out[i * out_row + j * out_column] = x[i * x_row + j * x_column] * weight[j * weight_step];
}

void double_in_place(float *x, long count) {
    for (long i = 0; i < count; i++) x[i] *= 2;
}

/* Loads four floats at a time as AltiVec does, which ignores the low bits of the address. */
void copy_by_vectors(const float *x, float *out, long count) {
    const float *aligned = (const float *)((uintptr_t)x & ~(uintptr_t)15);
    for (long i = 0; i < count; i++) out[i] = aligned[i];
}

void gather(const float *table, const int64_t *index, float *out, long count) {
    for (long i = 0; i < count; i++) out[i] = table[index[i]];
}

/* Adds from first to last, which loses far more than torch's own sum does. */
float total(const float *x, long count) {
    float sum = 0;
    for (long i = 0; i < count; i++) sum += x[i];
    return sum;
}

/* fmaxf passes over a NaN. */
float largest(const float *x, long count) {
    float most = -INFINITY;
    for (long i = 0; i < count; i++) most = fmaxf(most, x[i]);
    return most;
}
