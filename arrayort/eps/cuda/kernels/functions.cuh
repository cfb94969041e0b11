// NumPy's elementwise functions and casts. Generated code widens 16-bit floats before it calls a function.
#include "common.cuh"

template <class E> constexpr bool IS_SIGNED = E(-1) < E(1);

template <class E> INLINE E from_bits(int64 bits) {
    union { int64 bits; E value; } both = {bits};
    return both.value;
}

namespace np {

// Integers and booleans. Arithmetic is unsigned, where overflow is defined.
template <class E> INLINE E add(E a, E b) { return E(uint64(a) + uint64(b)); }
template <class E> INLINE E subtract(E a, E b) { return E(uint64(a) - uint64(b)); }
template <class E> INLINE E multiply(E a, E b) { return E(uint64(a) * uint64(b)); }
template <class E> INLINE E negative(E a) { return E(0 - uint64(a)); }
template <class E> INLINE bool is_negative(E a) { return IS_SIGNED<E> && int64(a) < 0; }
template <class E> INLINE E abs(E a) { return is_negative(a) ? negative(a) : a; }
template <class E> INLINE E sign(E a) { return is_negative(a) ? E(-1) : E(a != 0); }
template <class E> INLINE E ceil(E a) { return a; }
template <class E> INLINE E floor(E a) { return a; }
template <class E> INLINE E trunc(E a) { return a; }
template <class E> INLINE E invert(E a) { return E(~a); }
INLINE bool invert(bool a) { return !a; }
template <class E> INLINE E bitwise_and(E a, E b) { return a & b; }
template <class E> INLINE E bitwise_or(E a, E b) { return a | b; }
template <class E> INLINE E bitwise_xor(E a, E b) { return a ^ b; }
template <class E> INLINE E left_shift(E a, E b) { return uint64(b) < 8 * sizeof(E) ? E(uint64(a) << b) : E(0); }
template <class E> INLINE E right_shift(E a, E b) { return uint64(b) < 8 * sizeof(E) ? E(a >> b) : E(-is_negative(a)); }

// A division by 0 or by -1 could trap.
template <class E> INLINE bool may_trap(E b) { return b == 0 || (IS_SIGNED<E> && b == E(-1)); }
template <class E> INLINE E fmod(E a, E b) { return may_trap(b) ? E(0) : E(a % b); }
template <class E> INLINE bool is_rounded_up(E a, E b) { return fmod(a, b) != 0 && is_negative(a) != is_negative(b); }
template <class E> INLINE E remainder(E a, E b) { return is_rounded_up(a, b) ? add(fmod(a, b), b) : fmod(a, b); }
template <class E> INLINE E floor_divide(E a, E b) { return may_trap(b) ? multiply(a, b) : E(a / b - is_rounded_up(a, b)); }

template <class E> INLINE E power(E base, E exponent) {
    if (is_negative(exponent)) return abs(base) != 1 ? E(0) : exponent & 1 ? base : E(1);
    E product = 1;
    for (; exponent; exponent >>= 1, base = multiply(base, base))
        if (exponent & 1) product = multiply(product, base);
    return product;
}

// All types.
template <class E> INLINE bool less(E a, E b) { return a < b; }
template <class E> INLINE bool less_equal(E a, E b) { return a <= b; }
template <class E> INLINE bool equal(E a, E b) { return a == b; }
template <class E> INLINE bool not_equal(E a, E b) { return a != b; }
template <class E> INLINE bool isnan(E a) { return a != a; }
template <class E> INLINE E fmax(E a, E b) { return a > b || b != b ? a : b; }
template <class E> INLINE E fmin(E a, E b) { return a < b || b != b ? a : b; }
using ::maximum;
using ::minimum;

// Floats. The intrinsics keep a product from fusing with a sum, so a formula rounds exactly as its operators do.
#define UNARY(name, c_name)                                \
    INLINE float name(float a) { return ::c_name##f(a); } \
    INLINE double name(double a) { return ::c_name(a); }
#define BINARY(name, on_floats, on_doubles)                             \
    INLINE float name(float a, float b) { return ::on_floats(a, b); } \
    INLINE double name(double a, double b) { return ::on_doubles(a, b); }
UNARY(abs, fabs) UNARY(ceil, ceil) UNARY(floor, floor) UNARY(rint, rint) UNARY(trunc, trunc) UNARY(sqrt, sqrt)
UNARY(exp, exp) UNARY(expm1, expm1) UNARY(log, log) UNARY(log1p, log1p) UNARY(erf, erf)
UNARY(sin, sin) UNARY(cos, cos) UNARY(tan, tan) UNARY(arcsin, asin) UNARY(arccos, acos) UNARY(arctan, atan)
UNARY(sinh, sinh) UNARY(cosh, cosh) UNARY(tanh, tanh) UNARY(arcsinh, asinh) UNARY(arccosh, acosh) UNARY(arctanh, atanh)
BINARY(add, __fadd_rn, __dadd_rn) BINARY(subtract, __fsub_rn, __dsub_rn) BINARY(multiply, __fmul_rn, __dmul_rn)
BINARY(power, powf, pow) BINARY(fmod, fmodf, fmod) BINARY(copysign, copysignf, copysign)

#define COMPOSED(E)                                                                                          \
    INLINE E negative(E a) { return -a; }                                                                    \
    INLINE E divide(E a, E b) { return a / b; }                                                              \
    INLINE E sign(E a) { return a > 0 ? E(1) : a < 0 ? E(-1) : a == 0 ? E(0) : a; }                          \
    INLINE E logaddexp(E a, E b) { return maximum(a, b) + log1p(a == b ? E(1) : exp(-abs(a - b))); }         \
    INLINE E remainder(E a, E b) {                                                                           \
        E rest = fmod(a, b);                                                                                 \
        return rest == 0 ? copysign(E(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;                      \
    }                                                                                                        \
    INLINE E floor_divide(E a, E b) {                                                                        \
        E rest = fmod(a, b), quotient = (a - rest) / b - E(rest != 0 && (rest < 0) != (b < 0));              \
        return b == 0 ? a / b : quotient == 0 ? copysign(E(0), a / b) : floor(quotient) + E(quotient - floor(quotient) > E(0.5)); \
    }
COMPOSED(float)
COMPOSED(double)

// Rounded towards an odd last bit, so that a later rounding to 16 bits is the only one.
INLINE float to_odd(double x) {
    float near = float(x);
    return near == x || x != x ? near : __uint_as_float((__float_as_uint(near) - (abs(double(near)) > abs(x))) | 1);
}

// As on the CPU, a float passes through a signed integer of at least 32 bits, and then wraps.
template <class E, class F> INLINE E truncated(F x) {
    return sizeof(E) < 4 ? E(int32(x)) : IS_SIGNED<E> || (sizeof(E) == 8 && x > 0) ? E(x) : E(int64(x));
}

}  // namespace np
