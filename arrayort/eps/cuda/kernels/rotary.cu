// Rotary position embedding of x [batch, heads before, length, heads after, head size], where one count of heads is 1.
#include "common.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
constexpr int INTERLEAVED = 0;
#endif

struct Heads {
    Divisor before, length, after;
    Divisor threads;  // Of one head. Each has VECTOR pairs.
    int size, pairs;
};

struct Angles {
    int64 rows, width;
    int64 batch_step;  // 0 if the batch shares its positions.
    bool consecutive;  // Only the first token's position is given.
};

// Without positions, the tables have a row for each token.
extern "C" __global__ void rotary(const T* __restrict__ x, const T* __restrict__ cosines, const T* __restrict__ sines,
                                  const int64* positions, T* __restrict__ y, int64* flag, int site, int64 count,
                                  Heads heads, Angles angles) {
    int64 index = thread_number();
    if (index >= count) return;
    int pair = split_off(index, heads.threads) * VECTOR;
    int64 head = index * heads.size;
    split_off(index, heads.after);
    int64 token = split_off(index, heads.length);
    split_off(index, heads.before);
    int64 row = index * angles.batch_step + token;
    if (positions) row = angles.consecutive ? positions[0] + token : positions[row];
    bool turns = in_range(row, 0, angles.rows, flag, site) && pair < heads.pairs;

    bool adjacent = INTERLEAVED || pair >= heads.pairs;
    int first = adjacent ? 2 * pair : pair, second = first + (adjacent ? VECTOR : heads.pairs);
    bool has_second = second < heads.size;  // A head of odd size ends in half a pair.
    Floats<VECTOR> halves[2] = {load<VECTOR>(x + head + first), load<VECTOR>(x + head + (has_second ? second : first))};
    if (turns) {
        int64 angle = row * angles.width + pair;
        Floats<VECTOR> cosine = load<VECTOR>(cosines + angle), sine = load<VECTOR>(sines + angle);
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            int j = INTERLEAVED ? 2 * i : i, k = INTERLEAVED ? 2 * i + 1 : VECTOR + i;
            float a = halves[j / VECTOR].at[j % VECTOR], b = halves[k / VECTOR].at[k % VECTOR];
            halves[j / VECTOR].at[j % VECTOR] = cosine.at[i] * a - sine.at[i] * b;
            halves[k / VECTOR].at[k % VECTOR] = sine.at[i] * a + cosine.at[i] * b;
        }
    }
    store(y + head + first, halves[0]);
    if (has_second) store(y + head + second, halves[1]);
}
