// The primitive map. A thread has up to VECTOR neighbours along the target's fastest axis.
extern "C" __global__ void map(const Arguments a) {
    int64 line = thread_number();
    if (line >= a.count) return;
    int64 first = split_off(line, a.packs) * VECTOR;
    finish_line(a.y, a.y.lines(line) + a.y.line(first), a.y.line.step, a.width - first, Pack<bool, VECTOR>{});
}
