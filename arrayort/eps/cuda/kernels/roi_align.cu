// RoiAlign of x [images, planes, height, width, inner], where the channels are the planes or the inner axis.
#include "common.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
#endif

struct Pooling {
    Divisor planes, bins[2], inner;
    int64 images;
    int pixels[2], sampling_ratio;
    float spatial_scale;
    bool half_pixel, averages;
};

// A sample's two neighbours along one axis.
struct Taps {
    int pixel[2];
    float weight[2];
};

// The samples of one bin along one axis.
struct Samples {
    float start, bin_size, count, first;
    int pixels, visited;

    INLINE Samples(const Pooling& pooling, int axis, float low, float high, int64 bin) : pixels(pooling.pixels[axis]) {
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

INLINE bool is_valid(Floats<4> corners, int64 image, int64 images, int64* flag, int image_site, int finite_site) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) largest = maximum(largest, fabsf(corners.at[i]));
    if (!in_range(image, 0, images, flag, image_site)) return false;
    if (largest < infinity()) return true;
    report_fault(flag, finite_site, __float_as_uint(largest), 0);
    return false;
}

extern "C" __global__ void roi_align(const T* __restrict__ x, const T* __restrict__ rois, const int64* batch_indices,
                                     T* __restrict__ y, int64* flag, int image_site, int finite_site, int64 packs,
                                     Pooling pooling) {
    if (thread_number() >= packs) return;
    int64 region = thread_number() * VECTOR;
    int64 inner = split_off(region, pooling.inner);
    int64 column = split_off(region, pooling.bins[1]);
    int64 row = split_off(region, pooling.bins[0]);
    int64 plane = split_off(region, pooling.planes), image = batch_indices[region];
    Floats<4> corners = floats<4>([&](int i) { return widen(rois[4 * region + i]); });
    Samples down(pooling, 0, corners.at[1], corners.at[3], row), across(pooling, 1, corners.at[0], corners.at[2], column);
    Floats<VECTOR> result = filled<VECTOR>(0);
    if (is_valid(corners, image, pooling.images, flag, image_site, finite_site) && down.visited && across.visited) {
        x += (image * pooling.planes.value + plane) * down.pixels * across.pixels * pooling.inner.value + inner;
        if (!pooling.averages) result = filled<VECTOR>(-infinity());
        for (int i = 0; i < down.visited; i++) {
            Taps lines = down.taps(i);
            for (int j = 0; j < across.visited; j++) {
                Taps columns = across.taps(j);
#pragma unroll
                for (int corner = 0; corner < 4; corner++) {
                    int64 pixel = int64(lines.pixel[corner / 2]) * across.pixels + columns.pixel[corner % 2];
                    float weight = lines.weight[corner / 2] * columns.weight[corner % 2];
                    Floats<VECTOR> term = load<VECTOR>(x + pixel * pooling.inner.value) * weight;
                    // As in the specification's cases, the maximum is of the weighted corners.
                    auto larger = [&](int k) { return maximum(result.at[k], term.at[k]); };
                    result = pooling.averages ? result + term : floats<VECTOR>(larger);
                }
            }
        }
        if (pooling.averages) result = result * (1 / (down.count * across.count));
    }
    store(y + thread_number() * VECTOR, result);
}
