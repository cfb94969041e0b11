// The primitive scan. A team goes along its line, as many elements at a time as it has members.
#include "teams.cuh"

extern "C" __global__ void scan(const Arguments a) {
    __shared__ Total shares[THREADS];
    Team team(a);
    Total before = Total();
    auto start = a.x.lines(min(team.line, a.lines - 1));
    for (int64 first = 0; first < a.length; first += team.size) {
        int64 position = min(first + team.member, a.length - 1);
        auto at = start + a.x.line(position);
        Total own = Total(value_of(a.x, at));
        if (first && !team.member) own = folded(before, own);
        for (int reach = 1; reach < team.size; reach *= 2) {
            shares[threadIdx.x] = own;
            __syncthreads();
            if (team.member >= reach) own = folded(shares[threadIdx.x - reach * team.spacing], own);
            __syncthreads();
        }
        if (team.line < a.lines && first + team.member < a.length) a.x.write(at, at, 1, Pack<T, 1>{{T(own)}});
        before = own;
        if (team.size == 1) continue;
        shares[threadIdx.x] = own;
        __syncthreads();
        before = shares[threadIdx.x + (team.size - 1 - team.member) * team.spacing];
        __syncthreads();
    }
}
