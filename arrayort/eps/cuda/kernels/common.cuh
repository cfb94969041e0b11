// Element types, vector access and index arithmetic. No kernel needs a header of the CUDA toolkit.
#ifndef COMMON_CUH
#define COMMON_CUH

#define INLINE __device__ __forceinline__
// Unless it is told that one block is enough, the compiler spills registers to fit more of them on a multiprocessor.
#define AT_MOST_THREADS(count) __launch_bounds__(count, 1)

// NumPy's names, by which the launcher knows them.
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };

// A parameter that may have any strides. For a plain pointer, the launcher insists on a contiguous array.
template <class E> using Strided = E*;

constexpr uint32 ALL_LANES = 0xFFFFFFFF;

#ifdef __CUDA_ARCH__
INLINE float float16_value(uint16 bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

INLINE uint16 float16_bits(float x) {
    uint16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

INLINE uint16 bfloat16_bits(float x) {
#if __CUDA_ARCH__ >= 800
    uint16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
#else
    uint32 bits = __float_as_uint(x);
    return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;  // To the nearest, ties to even.
#endif
}

template <class E> INLINE float widen(E x) { return x; }
INLINE float widen(float16 x) { return float16_value(x.bits); }
INLINE float widen(bfloat16 x) { return __uint_as_float(uint32(x.bits) << 16); }

template <class E> INLINE E narrow(float x) { return x; }
template <> INLINE float16 narrow<float16>(float x) { return {float16_bits(x)}; }
template <> INLINE bfloat16 narrow<bfloat16>(float x) { return {bfloat16_bits(x)}; }

INLINE float infinity() { return __uint_as_float(0x7F800000); }

// Unlike fmaxf and fminf, these pass NaN on.
template <class E> INLINE E maximum(E a, E b) { return a > b || a != a ? a : b; }
template <class E> INLINE E minimum(E a, E b) { return a < b || a != a ? a : b; }

// Elements that move with one instruction. Their address is a multiple of their size, which is at most 16 bytes.
template <class E, int N> struct alignas(sizeof(E) * N) Pack { E at[N]; };
template <int N> struct Floats { float at[N]; };

template <int N, class E> INLINE Pack<E, N> load_pack(const E* source) {
    return *reinterpret_cast<const Pack<E, N>*>(source);
}

template <int N, class E> INLINE void store_pack(E* target, Pack<E, N> pack) {
    *reinterpret_cast<Pack<E, N>*>(target) = pack;
}

// The vector whose element i is `element(i)`.
template <int N, class F> INLINE Floats<N> floats(F element) {
    Floats<N> result;
#pragma unroll
    for (int i = 0; i < N; i++) result.at[i] = element(i);
    return result;
}

template <int N> INLINE Floats<N> filled(float x) {
    return floats<N>([&](int) { return x; });
}

template <int N> INLINE Floats<N> operator+(Floats<N> a, Floats<N> b) {
    return floats<N>([&](int i) { return a.at[i] + b.at[i]; });
}

template <int N> INLINE Floats<N> operator*(Floats<N> a, Floats<N> b) {
    return floats<N>([&](int i) { return a.at[i] * b.at[i]; });
}

template <int N> INLINE Floats<N> operator*(Floats<N> a, float b) { return a * filled<N>(b); }

template <int N, class E> INLINE Floats<N> load(const E* source) {
    Pack<E, N> pack = load_pack<N>(source);
    return floats<N>([&](int i) { return widen(pack.at[i]); });
}

template <int N, class E> INLINE void store(E* target, Floats<N> values) {
    Pack<E, N> pack;
#pragma unroll
    for (int i = 0; i < N; i++) pack.at[i] = narrow<E>(values.at[i]);
    store_pack(target, pack);
}

// What kernels that only move bytes move at once.
template <int BYTES> struct WordOf { using Type = Pack<uint32, BYTES / 4>; };
template <> struct WordOf<2> { using Type = uint16; };
template <> struct WordOf<1> { using Type = uint8; };

template <class E> INLINE E* at_byte(void* base, int64 offset) {
    return reinterpret_cast<E*>(static_cast<char*>(base) + offset);
}

template <class E> INLINE const E* at_byte(const void* base, int64 offset) {
    return reinterpret_cast<const E*>(static_cast<const char*>(base) + offset);
}

// Grids have one axis, as only that may be longer than 65,535.
INLINE int64 thread_number() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }

// Combines the values of the lanes that are a multiple of `apart` from this one. The whole warp must call it.
template <class E, class F> INLINE E across_warp(E value, F combine, int apart = 1) {
#pragma unroll
    for (int distance = 16; distance >= 1; distance /= 2)
        if (distance >= apart) value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// Combines the values of all threads along x, which are whole warps. Only a single warp may leave out other rows.
template <class E, class F> INLINE E across_row(E value, F combine) {
    __shared__ E of_warps[32];
    value = across_warp(value, combine);
    if (blockDim.x == 32) return value;
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < blockDim.x / 32; warp++) value = combine(value, of_warps[warp]);
    __syncthreads();
    return value;
}

// A GPU has no integer division, so the launcher turns a divisor into a product and a shift.
struct Divisor {
    int64 value;
    uint64 multiplier;
    int shift;
};

// Divides `index`, which is not negative, in place, and gives the remainder.
INLINE int64 split_off(int64& index, const Divisor& divisor) {
    int64 quotient = (__umul64hi(index, divisor.multiplier) + index) >> divisor.shift;
    int64 remainder = index - quotient * divisor.value;
    index = quotient;
    return remainder;
}

constexpr int MOST_AXES = 8;

// Both list the innermost axis first. Strides are in bytes.
struct Sizes {
    int rank;
    Divisor of[MOST_AXES];
};

struct Strides {
    int64 of[MOST_AXES];
};

// Calls `visit(axis, coordinate)` for each axis of the element numbered `index`.
template <class F> INLINE void walk(int64 index, const Sizes& sizes, F visit) {
#pragma unroll
    for (int axis = 0; axis < MOST_AXES; axis++) {
        bool is_last = axis + 1 >= sizes.rank;
        visit(axis, is_last ? index : split_off(index, sizes.of[axis]));
        if (is_last) return;
    }
}

// Notes the run's first bad index in the flag [site, index, size], for the host to raise when the run ends.
INLINE void report_fault(int64* flag, int site, int64 index, int64 size) {
    if (atomicCAS(reinterpret_cast<uint64*>(flag), uint64(0), uint64(site)) == 0) flag[1] = index, flag[2] = size;
}

// Whether `index` lies in [lowest, size). If not, that is reported.
INLINE bool in_range(int64 index, int64 lowest, int64 size, int64* flag, int site) {
    if (lowest <= index && index < size) return true;
    report_fault(flag, site, index, size);
    return false;
}

#endif
