// Reductions and scans give each line to a team of threads, whose size is a power of 2 that divides the block's.
// Its members are neighbours if the line is dense in memory. Otherwise neighbours have neighbouring lines.

enum Fold { ADD, MULTIPLY, MAXIMUM, MINIMUM, ARGMAX, ARGMIN };

struct Team {
    int size, spacing, member;  // Members are `spacing` threads apart.
    int64 line;

    INLINE explicit Team(const Arguments& a) : size(a.team) {
        int teams = THREADS / size;
        spacing = a.is_dense ? 1 : teams;
        member = threadIdx.x / spacing % size;
        line = int64(blockIdx.x) * teams + (a.is_dense ? threadIdx.x / size : threadIdx.x % teams);
    }
};

template <class E> INLINE E folded(E a, E b) {
    return FOLD == ADD ? np::add(a, b) : FOLD == MULTIPLY ? np::multiply(a, b) : FOLD == MAXIMUM ? maximum(a, b) : minimum(a, b);
}
