// Runs a CUDA grid on one CPU thread: blocks in turn, and a fiber for each thread of a block.
//
// A warp runs as far as it can before the next starts, and odd blocks go backwards, so a missing barrier gives wrong
// values. Kernels are built with the address sanitiser's hooks, which are defined here to check every load and store.

#include <stdio.h>
#include <string.h>
#include <ucontext.h>

struct uint3 { unsigned x, y, z; };
struct Range { const char *start, *stop; };
enum State { RUNNABLE, AT_SHUFFLE, AT_BARRIER, FINISHED };
constexpr int MOST_THREADS = 1024, STACK_BYTES = 1 << 16;

extern "C" { uint3 threadIdx, blockIdx, blockDim, gridDim; }

struct Fiber {
    void* resume_at[5];
    void* start_at[5];
    State state;
    int shuffles;
};

static Fiber fibers[MOST_THREADS];
alignas(64) static char stacks[MOST_THREADS][STACK_BYTES];
static unsigned long long offers[2][MOST_THREADS];  // Two, as a lane may offer again before the others have read.
static void* scheduler[5];
static int current, created;
static void (*kernel)(const char*);
static const char* arguments;
static const Range* memory;
static int memory_count;
static char fault[200];

// ucontext only makes the stacks: it would spend a system call on each switch.
__attribute__((noipa)) static void jump(void** target) { __builtin_longjmp(target, 1); }

__attribute__((noipa)) static void transfer(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}

static void park(State state) {
    fibers[current].state = state;
    transfer(fibers[current].resume_at, scheduler);
}

static void fail(const char* what) {
    snprintf(fault, sizeof fault, "thread %d of block %u: %s", current, blockIdx.x, what);
}

static void fiber_main() {
    if (__builtin_setjmp(fibers[created].start_at)) kernel(arguments);
    fibers[current].state = FINISHED;
    jump(scheduler);
}

__attribute__((noipa)) static void create_fiber() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[created];
    context.uc_stack.ss_size = STACK_BYTES - created % 64 * 64;  // Staggered, or all would share a few cache sets.
    makecontext(&context, fiber_main, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
    created++;
}

static void run_warp(int first, int lanes, bool backwards) {
    for (int shuffling = 1; shuffling;) {
        shuffling = 0;
        for (int lane = 0; lane < lanes && !*fault; lane++) {
            current = first + (backwards ? lanes - 1 - lane : lane);
            if (fibers[current].state > AT_SHUFFLE) continue;
            threadIdx = {current % blockDim.x, current / blockDim.x % blockDim.y, current / blockDim.x / blockDim.y};
            transfer(scheduler, fibers[current].resume_at);
            shuffling += fibers[current].state == AT_SHUFFLE;
        }
        if (shuffling % 32 && !*fault) fail("a shuffle that only part of the warp reaches");
    }
}

static void run_block(int threads, bool backwards) {
    for (int t = 0; t < threads; t++) {
        memcpy(fibers[t].resume_at, fibers[t].start_at, sizeof fibers[t].start_at);
        fibers[t].state = RUNNABLE;
        fibers[t].shuffles = 0;
    }
    for (int waiting = 1; waiting && !*fault;) {
        for (int warps = (threads + 31) / 32, w = 0; w < warps; w++) {
            int first = 32 * (backwards ? warps - 1 - w : w);
            run_warp(first, threads - first < 32 ? threads - first : 32, backwards);
        }
        waiting = 0;
        for (int t = 0; t < threads; t++)
            if (fibers[t].state == AT_BARRIER) fibers[t].state = RUNNABLE, waiting++;
        if (waiting % threads && !*fault) fail("a barrier that only part of the block reaches");
    }
}

static void check_access(const char* address, long size) {
    if (address >= stacks[current] && address < stacks[current] + STACK_BYTES) return;
    for (int i = 0; i < memory_count; i++)
        if (address >= memory[i].start && address + size <= memory[i].stop) return;
    const void* builtins[] = {&threadIdx, &blockIdx, &blockDim, &gridDim};
    for (const void* builtin : builtins)
        if ((unsigned long)(address - (const char*)builtin) < sizeof(uint3)) return;
    if ((unsigned long)(address - (const char*)offers) < sizeof offers) return;
    fail("an access outside its arguments");
    park(FINISHED);
}

extern "C" {

void __syncthreads() { park(AT_BARRIER); }

const unsigned long long* warp_exchange(unsigned mask, unsigned long long offered) {
    if (mask != ~0u) fail("a shuffle with a partial mask, which is not simulated");
    unsigned long long* slots = offers[fibers[current].shuffles++ % 2];
    slots[current] = offered;
    park(AT_SHUFFLE);
    return slots + current / 32 * 32;
}

#define HOOKS(size)                                                                 \
    void __asan_load##size##_noabort(const char* at) { check_access(at, size); } \
    void __asan_store##size##_noabort(const char* at) { check_access(at, size); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __asan_loadN_noabort(const char* at, long size) { check_access(at, size); }
void __asan_storeN_noabort(const char* at, long size) { check_access(at, size); }
void __asan_handle_no_return() {}

void __ubsan_handle_type_mismatch_v1(void*, void*) {
    fail("a misaligned access");
    park(FINISHED);
}

// `ranges` are all that the kernel may touch, and the last is its shared memory. Gives what went wrong, or "".
const char* run_grid(void (*entry)(const char*), const char* bytes, const uint3* sizes, const Range* ranges, int count) {
    kernel = entry, arguments = bytes, gridDim = sizes[0], blockDim = sizes[1], memory = ranges, memory_count = count;
    *fault = 0;
    int threads = blockDim.x * blockDim.y * blockDim.z;
    while (created < threads) current = created, create_fiber();
    Range shared = ranges[count - 1];
    for (unsigned long b = 0; b < 1ul * gridDim.x * gridDim.y * gridDim.z && !*fault; b++) {
        blockIdx = {unsigned(b % gridDim.x), unsigned(b / gridDim.x % gridDim.y), unsigned(b / gridDim.x / gridDim.y)};
        memset((char*)shared.start, 0xFF, shared.stop - shared.start);  // NaN, for whoever reads before writing.
        run_block(threads, b % 2);
    }
    return fault;
}
}
