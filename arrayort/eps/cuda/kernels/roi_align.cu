// RoiAlign of x [images, channels, height, width]. A thread has one result, and its neighbours the next channels.
#include "common.cuh"

// A sample's two neighbours along one axis.
struct Taps {
    int pixel[2];
    float weight[2];
};

// The samples of one bin along one axis.
struct Samples {
    float start, bin_size, count, first;
    int pixels, visited;

    INLINE Samples(const Arguments& pooling, int axis, float low, float high, int64 bin) : pixels(pooling.pixels[axis]) {
        float shift = pooling.half_pixel ? 0.5f : 0;
        low = __fmul_rn(low, pooling.spatial_scale) - shift;
        float extent = __fmul_rn(high, pooling.spatial_scale) - shift - low;
        bin_size = (pooling.half_pixel ? extent : fmaxf(extent, 1)) / pooling.bins[axis].value;
        start = low + __fmul_rn(bin, bin_size);
        count = pooling.sampling_ratio, first = 0, visited = pooling.sampling_ratio;
        if (visited) return;
        // Samples far outside the image add nothing. Passing over them bounds the time that a huge region takes.
        count = fmaxf(ceilf(bin_size), 0);
        first = fmaxf(fminf(floorf((-1 - start) / bin_size * count) - 1, count - 1), 0);
        visited = count > 0 ? fmaxf(fminf(count - first, 2.0f * pixels + 10), 1) : 0;
    }

    // Up to a pixel outside the image a sample takes the border's value, and beyond that it is zero.
    INLINE Taps taps(int sample) const {
        float position = start + (first + sample + 0.5f) * bin_size / count;
        bool is_inside = position >= -1 && position <= pixels;
        position = is_inside ? fminf(fmaxf(position, 0), pixels - 1) : 0;
        int below = min(int(position), pixels - 1);
        float rest = position - below;
        return {{below, min(below + 1, pixels - 1)}, {is_inside ? 1 - rest : 0, rest}};
    }
};

// Another launch checks the images' numbers. This one refuses the bits of a coordinate that is not finite.
extern "C" __global__ void roi_align(const Arguments a) {
    int64 region = thread_number();
    if (region >= a.count) return;
    int64 channel = split_off(region, a.channels), column = split_off(region, a.bins[1]), row = split_off(region, a.bins[0]);
    int64 image = a.batch_indices.at[region];
    float corners[4], largest = 0, result = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) corners[i] = widen(a.rois.at[4 * region + i]), largest = maximum(largest, fabsf(corners[i]));
    Samples down(a, 0, corners[1], corners[3], row), across(a, 1, corners[0], corners[2], column);
    if (!(largest < infinity())) {
        report_fault(a.flag, a.site, __float_as_uint(largest));
    } else if (0 <= image && image < a.images && down.visited && across.visited) {
        auto plane = a.x.at + image * a.strides[0] + channel * a.strides[1];
        if (!a.averages) result = -infinity();
        for (int i = 0; i < down.visited; i++) {
            Taps lines = down.taps(i);
            for (int j = 0; j < across.visited; j++) {
                Taps columns = across.taps(j);
#pragma unroll
                for (int corner = 0; corner < 4; corner++) {
                    int64 pixel = lines.pixel[corner / 2] * a.strides[2] + columns.pixel[corner % 2] * a.strides[3];
                    float term = widen(plane[pixel]) * (lines.weight[corner / 2] * columns.weight[corner % 2]);
                    // As in the specification's cases, the maximum is of the weighted corners.
                    result = a.averages ? result + term : maximum(result, term);
                }
            }
        }
        if (a.averages) result /= down.count * across.count;
    }
    finish(a.y, a.y.all(thread_number()), result);
}
