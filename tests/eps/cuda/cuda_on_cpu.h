// What NVRTC predefines, for g++. It includes no standard header, as NVRTC has none. fibers.cpp runs the threads.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static  // Blocks run one after another.

struct uint3 { unsigned x, y, z; };

extern "C" {
extern uint3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
// Waits for all 32 lanes, and gives what each of them offered.
const unsigned long long* warp_exchange(unsigned mask, unsigned long long offered);

#define ON_BOTH_FLOATS(name) float name##f(float); double name(double);
ON_BOTH_FLOATS(acos) ON_BOTH_FLOATS(acosh) ON_BOTH_FLOATS(asin) ON_BOTH_FLOATS(asinh) ON_BOTH_FLOATS(atan)
ON_BOTH_FLOATS(atanh) ON_BOTH_FLOATS(ceil) ON_BOTH_FLOATS(cos) ON_BOTH_FLOATS(cosh) ON_BOTH_FLOATS(erf)
ON_BOTH_FLOATS(exp2) ON_BOTH_FLOATS(exp) ON_BOTH_FLOATS(expm1) ON_BOTH_FLOATS(fabs) ON_BOTH_FLOATS(floor)
ON_BOTH_FLOATS(log1p) ON_BOTH_FLOATS(log) ON_BOTH_FLOATS(rint) ON_BOTH_FLOATS(sin) ON_BOTH_FLOATS(sinh)
ON_BOTH_FLOATS(sqrt) ON_BOTH_FLOATS(tan) ON_BOTH_FLOATS(tanh) ON_BOTH_FLOATS(trunc)
float fmaxf(float, float), fminf(float, float), fmodf(float, float), powf(float, float), copysignf(float, float);
double fmod(double, double), pow(double, double), copysign(double, double);
}

template <class T> T __shfl_sync(unsigned mask, T value, int lane) {
    unsigned long long word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    word = warp_exchange(mask, word)[lane % 32];
    __builtin_memcpy(&value, &word, sizeof value);
    return value;
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int flipped) {
    return __shfl_sync(mask, value, (threadIdx.x + blockDim.x * threadIdx.y) ^ flipped);
}

template <class T> T atomicCAS(T* address, T expected, T value) {
    T old = *address;
    if (old == expected) *address = value;
    return old;
}

template <class T> T atomicAdd(T* address, T value) {
    T old = *address;
    *address = old + value;
    return old;
}

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline int __dp4a(int a, int b, int sum) {
    unsigned total = sum;
    for (int shift = 0; shift < 32; shift += 8) total += (signed char)(a >> shift) * (signed char)(b >> shift);
    return total;
}
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (__uint128_t)a * b >> 64; }

// The two instructions that the kernels have only as PTX.
inline float float16_value(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short float16_bits(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }

// Calls a kernel as the driver does, from the bytes of each argument.
template <class Function> struct Entry;
template <class... Parameters> struct Entry<void(Parameters...)> {
    static constexpr int sizes[] = {sizeof(Parameters)..., 0};

    template <class T> __attribute__((no_sanitize_address)) static T next(const char*& bytes) {
        T value;
        for (unsigned i = 0; i < sizeof value; i++) ((char*)&value)[i] = *bytes++;
        return value;
    }

    // Braces make the arguments be read from left to right.
    Entry(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
    static void call(void (*kernel)(Parameters...), const char* bytes) { Entry{kernel, next<Parameters>(bytes)...}; }
};
