// What a kernel's one parameter is made of. The recorder declares `Arguments` from these, in words of 8 bytes.
#include "functions.cuh"

template <class E> struct Pointer {
    int64 base;  // Only the host reads it.
    E* at;
    INLINE operator E*() const { return at; }
};

// A tensor that is left out.
struct Nothing {
    int64 unused;
    template <class E> INLINE operator E*() const { return nullptr; }
};

struct Real {
    float value;
    int unused;
    INLINE operator float() const { return value; }
};

// Where one position lies in each of a formula's N tensors, in elements.
template <int N> struct Offsets {
    int64 of[N];

    INLINE void advance(const Offsets& step, int64 count) {
#pragma unroll
        for (int n = 0; n < N; n++) of[n] += step.of[n] * count;
    }

    INLINE Offsets operator+(Offsets other) const { return other.advance(*this, 1), other; }
};

// RANK of a formula's axes, the innermost first, whose positions are numbered as one.
template <int RANK, int N> struct Axes {
    Offsets<N> step;
    Divisor size;
    Axes<RANK - 1, N> outer;

    INLINE Offsets<N> operator()(int64 position) const {
        int64 own = split_off(position, size);
        Offsets<N> at = outer(position);
        return at.advance(step, own), at;
    }
};

template <int N> struct Axes<1, N> {
    Offsets<N> step;

    INLINE Offsets<N> operator()(int64 position) const {
        Offsets<N> at = {};
        return at.advance(step, position), at;
    }
};

// The value of a formula that ends in a requirement.
struct Verdict {
    bool holds;
    int64 refused;
};

// A formula has `values(at, step, count, results)` for `count` positions that are `step` apart, and gives zeros beyond
// those. The results are what an epilogue is applied to. If it has a target, `write` stores values there.
template <int V, class F, class Place> INLINE auto line_of(const F& formula, Place at, Place step, int64 count) {
    return formula.values(at, step, count, Pack<bool, V>{});
}

template <class F, class Place, class E = bool> INLINE auto value_of(const F& formula, Place at, E result = E()) {
    return formula.values(at, at, 1, Pack<E, 1>{{result}}).at[0];
}

template <class F, class Place, class Results>
INLINE void finish_line(const F& epilogue, Place at, Place step, int64 count, Results results) {
    epilogue.write(at, step, count, epilogue.values(at, step, count, results));
}

template <class F, class Place, class E> INLINE void finish(const F& epilogue, Place at, E result) {
    finish_line(epilogue, at, at, 1, Pack<E, 1>{{result}});
}

// Replaces an element by `fold` of it, as one step. A narrow element changes with the 32 bits that hold it.
template <class Bits, class E, class F> INLINE void fold_atomically(E* element, F fold) {
    Bits* word = reinterpret_cast<Bits*>(uint64(element) & ~uint64(sizeof(Bits) - 1));
    int shift = uint64(element) % sizeof(Bits) * 8;
    Bits mask = Bits(~uint64(0) >> (64 - 8 * sizeof(E))) << shift, found = *word, seen;
    do {  // Bits are compared, not values, or a NaN would never equal itself.
        union { Bits bits; E value; } own = {Bits((seen = found) >> shift)};
        own.value = fold(own.value);
        found = atomicCAS(word, seen, Bits((seen & ~mask) | (own.bits << shift & mask)));
    } while (found != seen);
}
