// Joins the boxes that suppress.cu kept into rows of [image, class, box], a block for each class of each image.
extern "C" __global__ void list_kept(const Arguments a) {
    int64 list = blockIdx.x, before = 0;
    for (int64 earlier = threadIdx.x; earlier < list; earlier += blockDim.x) before += a.kept.at[earlier * a.width];
    before = across_row(before, [](int64 p, int64 q) { return p + q; });
    const int32* kept = a.kept.at + list * a.width;
    for (int64 i = threadIdx.x; i < kept[0]; i += blockDim.x) {
        int64* row = a.rows.at + 3 * (before + i);
        row[0] = list / a.classes, row[1] = list % a.classes, row[2] = kept[1 + i];
    }
}
