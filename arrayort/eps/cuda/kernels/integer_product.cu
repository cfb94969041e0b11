// The exact product of signed bytes `left` [rows, depth] and the transpose of `right` [columns, depth], each less its
// zero points. Those are taken off afterwards, from the sums of the rows and of the columns.

constexpr int WORDS = 16;  // Of four bytes, along the depth of a tile.
constexpr int OWN = 4, DOWN = ROWS / OWN, ACROSS = COLUMNS / OWN;  // A thread has OWN by OWN results, far apart.

// The spare word spreads a column of the tile over the banks.
template <int LINES, class F, class Place>
INLINE void load_tile(int (&tile)[LINES][WORDS + 1], const F& x, Place matrix, int64 first, int64 lines, int64 start, int64 depth) {
    for (int i = threadIdx.x; i < LINES * WORDS; i += DOWN * ACROSS) {
        int64 line = first + i / WORDS, column = start + i % WORDS * 4;
        union { int word; Pack<int8, 4> bytes; } both = {0};
        if (line < lines && column < depth)
            both.bytes = line_of<4>(x, matrix + x.rows(line) + x.columns(column), x.columns.step, depth - column);
        tile[i / WORDS][i % WORDS] = both.word;
    }
}

extern "C" __global__ void AT_MOST_THREADS(DOWN * ACROSS) integer_product(const Arguments a) {
    __shared__ int lefts[ROWS][WORDS + 1];
    __shared__ int rights[COLUMNS][WORDS + 1];
    int64 matrix = blockIdx.x;
    int64 first_column = split_off(matrix, a.column_tiles) * COLUMNS, first_row = split_off(matrix, a.row_tiles) * ROWS;
    int down = threadIdx.x / ACROSS, across = threadIdx.x % ACROSS;
    auto left = a.left.batch(matrix);
    auto right = a.right.batch(matrix);
    int sums[OWN][OWN] = {}, row_sums[OWN] = {}, column_sums[OWN] = {};
    for (int64 start = 0; start < a.depth; start += 4 * WORDS) {
        __syncthreads();
        load_tile(lefts, a.left, left, first_row, a.rows, start, a.depth);
        load_tile(rights, a.right, right, first_column, a.columns, start, a.depth);
        __syncthreads();
        if (first_row + down >= a.rows) continue;
#pragma unroll 4
        for (int word = 0; word < WORDS; word++) {
#pragma unroll
            for (int i = 0; i < OWN; i++) {
                int row = lefts[down + i * DOWN][word];
                row_sums[i] = __dp4a(row, 0x01010101, row_sums[i]);
                column_sums[i] = __dp4a(rights[across + i * ACROSS][word], 0x01010101, column_sums[i]);
#pragma unroll
                for (int j = 0; j < OWN; j++) sums[i][j] = __dp4a(row, rights[across + j * ACROSS][word], sums[i][j]);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        int64 row = first_row + down + i * DOWN;
        if (row >= a.rows) continue;
        uint32 left_zero = value_of(a.left_zero, a.left_zero.batch(matrix) + a.left_zero.rows(row));
        auto line = a.y.batch(matrix) + a.y.rows(row);
#pragma unroll
        for (int j = 0; j < OWN; j++) {
            int64 column = first_column + across + j * ACROSS;
            if (column >= a.columns) continue;
            uint32 right_zero = value_of(a.right_zero, a.right_zero.batch(matrix) + a.right_zero.columns(column));
            uint32 excess = left_zero * column_sums[j] + right_zero * (row_sums[i] - left_zero * uint32(a.depth));
            finish(a.y, line + a.y.columns(column), int32(sums[i][j] - excess));
        }
    }
}
