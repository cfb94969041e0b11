// What the kernels that are generated for chains of elementwise nodes are made of.
#ifndef ELEMENTWISE_CUH
#define ELEMENTWISE_CUH
#include "common.cuh"

// N elements along the innermost axis, along which the operand is contiguous or broadcast unless N is 1.
template <int N, class E> INLINE Pack<E, N> operand(const E* base, int64 offset, const Strides& strides) {
    const E* first = at_byte<E>(base, offset);
    if (N == 1 || strides.of[0] != 0) return load_pack<N>(first);
    Pack<E, N> pack;
#pragma unroll
    for (int i = 0; i < N; i++) pack.at[i] = *first;
    return pack;
}

#endif
