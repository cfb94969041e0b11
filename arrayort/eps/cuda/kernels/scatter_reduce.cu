// ScatterND with a reduction, into an accumulator of 4 or 8 bytes.
#include "scatter.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float16;
using Total = float32;
using Bits = uint32;
#endif

enum Reduction { ADD, MUL, MAX, MIN };

template <class E> INLINE E accumulable(E x) { return x; }
INLINE float accumulable(float16 x) { return widen(x); }
INLINE float accumulable(bfloat16 x) { return widen(x); }

// Signed and unsigned sums have the same bits.
INLINE void add_atomically(float* target, float term) { atomicAdd(target, term); }
INLINE void add_atomically(double* target, double term) { atomicAdd(target, term); }
template <class E> INLINE void add_atomically(E* target, E term) {
    atomicAdd(reinterpret_cast<Bits*>(target), Bits(term));
}

extern "C" __global__ void scatter_reduce(const int64* __restrict__ indices, const T* __restrict__ updates, Total* y,
                                          int64* flag, int site, int64 count, Tuples tuples, int reduction) {
    if (thread_number() >= count) return;
    int64 place = destination(thread_number(), indices, tuples, flag, site);
    if (place < 0) return;
    Total update = accumulable(updates[thread_number()]);
    if (reduction == ADD) return add_atomically(y + place, update);
    // Bits are compared, not values, or a NaN would never equal itself.
    union { Bits bits; Total value; } seen, wanted;
    Bits* target = reinterpret_cast<Bits*>(y + place);
    Bits found = *target;
    do {
        seen.bits = found;
        wanted.value = reduction == MUL   ? seen.value * update
                       : reduction == MAX ? maximum(seen.value, update)
                                          : minimum(seen.value, update);
        found = atomicCAS(target, seen.bits, wanted.bits);
    } while (found != seen.bits);
}
