// The primitive reduce. A long line is cut into parts, whose results a second launch reduces.
#include "teams.cuh"

struct Candidate {
    T value;
    int64 position;  // Negative if there is no value yet.
};

// A NaN wins among extremes, and the first among equals.
INLINE Candidate joined(Candidate p, Candidate q) {
    if (p.position < 0 || q.position < 0) return p.position < 0 ? q : p;
    if (FOLD < ARGMAX) return {folded(p.value, q.value), 0};
    bool p_is_nan = p.value != p.value, q_is_nan = q.value != q.value;
    if (p.value == q.value || (p_is_nan && q_is_nan)) return p.position < q.position ? p : q;
    return p_is_nan || (FOLD == ARGMAX ? p.value > q.value : p.value < q.value) ? p : q;
}

// For a search in parts, the first launch also fills `extremes`, and the second looks its winner up in `positions`.
extern "C" __global__ void reduce(const Arguments a) {
    __shared__ Candidate shares[THREADS];
    Team team(a);
    int64 part = team.line, line = split_off(part, a.lines);
    Candidate own = {T(), -1};
    if (part < a.parts) {
        auto start = a.x.lines(line);
        int64 stop = min((part + 1) * a.part_length, a.length);
#pragma unroll 4
        for (int64 at = part * a.part_length + team.member; at < stop; at += team.size)
            own = joined(own, {value_of(a.x, start + a.x.line(at)), at});
    }
    for (int half = team.size / 2; half; half /= 2) {
        if (half <= team.member && team.member < 2 * half) shares[threadIdx.x] = own;
        __syncthreads();
        if (team.member < half) own = joined(own, shares[threadIdx.x + half * team.spacing]);
    }
    if (team.member || part >= a.parts) return;
    if (FOLD < ARGMAX) return finish(a.y, a.y.all(team.line), Result(own.value));
    T* extremes = a.extremes;
    const int64* positions = a.positions;
    if (extremes) extremes[team.line] = own.value;
    finish(a.y, a.y.all(team.line), Result(positions ? positions[own.position * a.lines.value + line] : own.position));
}
