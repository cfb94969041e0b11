// NonMaxSuppression, a block for each class of each image. One sweep over the boxes drops those that overlap the last
// choice and finds the best of the rest, so nothing is sorted.
#include "common.cuh"

// Products are kept from fusing with sums, so that an overlap at the threshold falls as it does on the CPU.
struct Box {
    float low[2], high[2], area;

    INLINE Box(const float* numbers, bool is_centred) {
#pragma unroll
        for (int axis = 0; axis < 2; axis++) {
            float first = numbers[axis], second = numbers[axis + 2];
            low[axis] = is_centred ? first - second / 2 : minimum(first, second);
            high[axis] = is_centred ? first + second / 2 : maximum(first, second);
        }
        area = __fmul_rn(high[0] - low[0], high[1] - low[1]);
    }

    INLINE float shared_length(const Box& other, int axis) const {
        return maximum(minimum(high[axis], other.high[axis]) - maximum(low[axis], other.low[axis]), 0.0f);
    }

    INLINE float overlap(const Box& other) const {
        float shared = __fmul_rn(shared_length(other, 0), shared_length(other, 1));
        return shared / (area + other.area - shared);
    }
};

// Greater for a higher score, with NaN last, and among equal scores for an earlier box. Never 0.
INLINE uint64 priority(float score, int box) {
    uint32 bits = __float_as_uint(score == 0 ? 0 : score);
    uint32 order = score != score ? 0 : bits >> 31 ? ~bits : bits | 1u << 31;
    return uint64(order) << 32 | ~uint32(box);
}

// `alive` is scratch space of the scores' shape. `kept` is [images, classes, 1 + limit]: a count, and the boxes.
extern "C" __global__ void AT_MOST_THREADS(1024)
suppress(const Arguments a) {
    int64 list = blockIdx.x, size = a.size, limit = a.limit;
    const float *boxes = a.boxes.at + list / a.classes * size * 4, *scores = a.scores.at + list * size;
    bool* alive = a.alive.at + list * size;
    int32* kept = a.kept.at + list * (1 + limit);
    bool is_centred = a.is_centred;
    int count = 0, chosen = 0;
    for (; count < limit; count++) {
        Box last(boxes + 4 * int64(chosen), is_centred);
        uint64 best = 0;
        for (int64 box = threadIdx.x; box < size; box += blockDim.x) {
            if (count > 0 && !alive[box]) continue;
            alive[box] = count == 0 ? !a.has_threshold || scores[box] > a.threshold
                                    : box != chosen && !(last.overlap(Box(boxes + 4 * box, is_centred)) > a.overlap);
            if (alive[box]) best = max(best, priority(scores[box], box));
        }
        best = across_row(best, [](uint64 a, uint64 b) { return max(a, b); });
        if (best == 0) break;
        chosen = ~uint32(best);
        if (threadIdx.x == 0) kept[1 + count] = chosen;
    }
    if (threadIdx.x == 0) kept[0] = count;
}
