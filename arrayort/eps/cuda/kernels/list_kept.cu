// Joins the boxes that suppress.cu kept into rows of [image, class, box], a block for each class of each image.
#include "common.cuh"

extern "C" __global__ void list_kept(const int32* kept, const int32* counts, int64* rows, int classes, int limit) {
    int64 list = blockIdx.x, before = 0;
    for (int64 earlier = threadIdx.x; earlier < list; earlier += blockDim.x) before += counts[earlier];
    before = across_row(before, [](int64 a, int64 b) { return a + b; });
    for (int64 i = threadIdx.x; i < counts[list]; i += blockDim.x) {
        int64* row = rows + 3 * (before + i);
        row[0] = list / classes, row[1] = list % classes, row[2] = kept[list * limit + i];
    }
}
