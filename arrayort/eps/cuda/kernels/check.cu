// The primitive check. Later launches still run, as gathers and divisions are safe with any value.
extern "C" __global__ void check(const Arguments a) {
    if (thread_number() >= a.count) return;
    Verdict verdict = value_of(a.x, a.x.all(thread_number()));
    if (!verdict.holds) report_fault(a.flag, a.site, verdict.refused);
}
