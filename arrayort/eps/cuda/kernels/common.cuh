// Element types, vector access and index arithmetic. No kernel needs a header of the CUDA toolkit.

#define INLINE __device__ __forceinline__
// Unless it is told that one block is enough, the compiler spills registers to fit more of them on a multiprocessor.
#define AT_MOST_THREADS(count) __launch_bounds__(count, 1)

// NumPy's names, by which generated code knows them.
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

// Elements that move together, up to 16 bytes with one instruction.
template <class E, int N> struct alignas(sizeof(E) * N < 16 ? sizeof(E) * N : 16) Pack { E at[N]; };

template <int N, class E> INLINE Pack<E, N> load_pack(const E* source) {
    return *reinterpret_cast<const Pack<E, N>*>(source);
}

template <int N, class E> INLINE void store_pack(E* target, Pack<E, N> pack) {
    *reinterpret_cast<Pack<E, N>*>(target) = pack;
}

// `count` elements that are `step` apart, and then zeros. One instruction fetches them if their address allows.
template <int N, class E> INLINE Pack<E, N> read_line(const E* first, int64 step, int64 count) {
    if (N > 1 && step == 1 && count >= N && uint64(first) % alignof(Pack<E, N>) == 0) return load_pack<N>(first);
    Pack<E, N> pack = {};
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < count) pack.at[i] = first[i * step];
    return pack;
}

template <int N, class E> INLINE void write_line(E* first, int64 step, int64 count, Pack<E, N> pack) {
    if (N > 1 && step == 1 && count >= N && uint64(first) % alignof(Pack<E, N>) == 0) return store_pack(first, pack);
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < count) first[i * step] = pack.at[i];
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

// A GPU has no integer division, so the recorder turns a divisor into a product and a shift.
struct Divisor {
    int64 value;
    uint64 multiplier;
    int64 shift;
};

// Divides `index`, which is not negative, in place, and gives the remainder.
INLINE int64 split_off(int64& index, const Divisor& divisor) {
    int64 quotient = (__umul64hi(index, divisor.multiplier) + index) >> divisor.shift;
    int64 remainder = index - quotient * divisor.value;
    index = quotient;
    return remainder;
}

// Notes the run's first refused value in the flag [site, value], for the host to raise when the run ends.
INLINE void report_fault(int64 flag_address, int64 site, int64 value) {
    uint64* flag = reinterpret_cast<uint64*>(flag_address);
    if (atomicCAS(flag, uint64(0), uint64(site)) == 0) flag[1] = value;
}
