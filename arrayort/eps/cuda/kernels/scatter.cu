// The primitive scatter: the formula itself stores. Of two plain stores to one element, either may come last.
extern "C" __global__ void scatter(const Arguments a) {
    if (thread_number() < a.count) value_of(a.x, a.x.all(thread_number()));
}
