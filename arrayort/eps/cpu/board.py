"""The native code by which threads share a table of steps. The leader returns to Python every 67 ms.

The calling thread is the leader. It deals each step's tasks out on a shared board, in one contiguous share for each
thread, so that a thread keeps meeting the same part of the data. A thread that finishes its share takes tasks from the
other shares. The leader waits for tasks, never for a thread, so a worker that is late or asleep delays nobody. Idle
workers spin in native code until a time that the leader sets, then return to Python.
"""

from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.float_mode import float_mode, flush_bits, set_float_mode
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Operand, Staged, Variable

# The words at the head of a step. A step's kernel is called with (arguments, task, bases, scratch).
KERNEL, TASKS, LENGTH, ARGUMENTS = range(4)
# Words of a run's frame: the address of its next step and of the table's end, that step's next task, the scratch
# memory and each thread's share of it, the arguments of a kernel that refused a value, that value, and the bases.
NEXT, STOP, _TASK, SCRATCH, SCRATCH_BYTES, REFUSER, REFUSED, BASES = range(8)
# The words of the board. A word that threads write to has a pair of cache lines to itself.
_APART = 16
_OS_YIELD, _OS_TIME = range(2)
# WELCOME is how many threads may take part, which another run can lower at any time. _THREADS is how many have shares.
_STEP, _FRAME, _THREADS, _FLOAT_MODE, SLEEP_AT, WELCOME = range(_APART, _APART + 6)
_DONE = 2 * _APART
_SHARES = 3 * _APART  # One word for each thread: (the end of its share << 32) | (its first task not yet taken).
MOST_DEALT = 32  # The most tasks dealt to each thread between two looks at the clock.
_TASK_BITS = 32
MOST_THREADS = 1024
BOARD_WORDS = _SHARES + MOST_THREADS * _APART
_PAUSES_PER_YIELD = 128
_NEVER = 1 << 62


def _read(word: Pointer) -> Staged:
    return word.builder.integer(0).derive(f"load atomic i64, {word} acquire, align 8")


def _publish(word: Pointer, value: Operand) -> None:
    word.builder.emit(f"store atomic {word.builder.integer(value)}, {word} release, align 8")


def _wait(k: Builder, board: Pointer, waits: Variable) -> None:
    """One turn of a spin loop. Gives up the core now and then, in case the awaited thread needs it."""
    if k.target.architecture == "x86_64":
        k.emit(k.external("llvm.x86.sse2.pause", "void"))
    elif k.target.architecture == "aarch64":
        k.emit(k.external("llvm.aarch64.isb", "void", k.integer(15, "i32")))
    waits.add(1)
    with k.when(waits.get() % _PAUSES_PER_YIELD == 0):
        k.call(board[_OS_YIELD])


def _do(k: Builder, frame: Pointer, step: Pointer, task: Staged, thread: Operand) -> None:
    k.call(step[KERNEL], step + ARGUMENTS, task, frame + BASES, frame[SCRATCH] + frame[SCRATCH_BYTES] * thread)


def _drain(k: Builder, board: Pointer, owner: Operand, thread: Operand, done: Variable) -> None:
    """Takes and does tasks from one thread's share until none is left."""
    share = board + (owner * _APART + _SHARES)
    seen = Variable(_read(share))

    def task() -> Staged:
        return seen.get() & ((1 << _TASK_BITS) - 1)

    with k.repeat_while(lambda: task() < seen.get() >> _TASK_BITS):
        swap = k.assign(f"cmpxchg {share}, {seen.get()}, {seen.get() + 1} acquire monotonic")
        with k.when(Staged(k, k.assign(f"extractvalue {{i64, i1}} {swap}, 1"), "i1")):
            # Read only now: the board cannot change until this task has been reported as done.
            set_float_mode(k, board[_FLOAT_MODE])
            _do(k, k.pointer_at(board[_FRAME], "i64"), k.pointer_at(board[_STEP], "i64"), task(), thread)
            done.add(1)
        seen.set(_read(share))


def _take_part(k: Builder, board: Pointer, thread: Staged) -> None:
    """Does this thread's share of the current step, then what is left of the other threads' shares."""
    done = Variable(k.integer(0))
    _drain(k, board, thread, thread, done)
    # A worker that found no task of its own must not steal: the step may be over, and the next step not meant for it.
    with k.when((done.get() > 0) | (thread == 0)):
        threads = _read(board + _THREADS)
        for distance in k.range(threads, start=1):
            _drain(k, board, (thread + distance) % threads, thread, done)
        k.assign(f"atomicrmw add {board + _DONE}, {done.get()} release")


def _share_out(k: Builder, board: Pointer, step: Pointer, start: Staged, tasks: Staged, threads: Staged) -> None:
    waits = Variable(k.integer(0))
    board[_STEP], board[_DONE] = k.address_of(step), k.integer(0)
    _publish(board + _THREADS, threads)
    for thread in k.range(threads):
        first, end = start + tasks * thread // threads, start + tasks * (thread + 1) // threads
        _publish(board + (thread * _APART + _SHARES), end << _TASK_BITS | first)
    _take_part(k, board, k.integer(0))
    with k.repeat_while(lambda: _read(board + _DONE) < tasks):
        _wait(k, board, waits)


def _now(k: Builder, board: Pointer) -> Staged:
    """As `time.time_ns`."""
    now = k.stack("i64", 2)
    k.call(board[_OS_TIME], now, 1)
    return now[0] * 1_000_000_000 + (now[1] & 0xFFFFFFFF)  # On Windows the nanoseconds have 32 bits.


def _tick(k: Builder, board: Pointer) -> Staged:
    """A number that changes about 15 times a second."""
    return _now(k, board) >> 26


def stage_leader(k: Builder) -> None:
    """Stages the leader's loop over the steps. The loop returns at the next tick, so that Python can see a signal."""
    board, frame, threads = k.pointer_parameter("i64"), k.pointer_parameter("i64"), k.integer_parameter()
    spin_ns, flushes_subnormals, callers_mode = k.integer_parameter(), k.integer_parameter(), float_mode(k)
    set_float_mode(k, callers_mode | flushes_subnormals * flush_bits(k))
    with k.when(threads > 1):
        board[_FRAME], board[_FLOAT_MODE] = k.address_of(frame), float_mode(k)
        _publish(board + SLEEP_AT, _NEVER)  # Nothing would wake a worker between two steps.
    # The position is kept in variables while running, since the other threads read the frame's memory.
    address, task = Variable(frame[NEXT]), Variable(frame[_TASK])
    began, on_time = _tick(k, board), Variable(k.integer(1, "i1"))
    with k.repeat_while(lambda: on_time.get() & (address.get() < frame[STOP])):
        step, first = k.pointer_at(address.get(), "i64"), task.get()
        tasks = (step[TASKS] - first).at_most(threads * MOST_DEALT)
        takers = threads.at_most(_read(board + WELCOME))
        for shared in k.cases((takers > 1) & (tasks > 1)):
            if shared:
                _share_out(k, board, step, first, tasks, takers)
            else:
                for number in k.range(first + tasks, start=first):
                    _do(k, frame, step, number, 0)
        task.add(tasks)
        with k.when(task.get() == step[TASKS]):
            task.set(0)
            address.add(step[LENGTH] * 8)
        on_time.set((_tick(k, board) == began) & (frame[REFUSER] == 0))
    frame[NEXT], frame[_TASK] = address.get(), task.get()
    with k.when(threads > 1):
        _publish(board + SLEEP_AT, _now(k, board) + spin_ns)
    set_float_mode(k, callers_mode)


def stage_worker(k: Builder) -> None:
    board, thread = k.pointer_parameter("i64"), k.integer_parameter()
    waits = Variable(k.integer(0))
    with k.repeat_while(lambda: (_read(board + WELCOME) > thread) & (_now(k, board) < _read(board + SLEEP_AT))):
        for _ in k.range(_PAUSES_PER_YIELD):
            _take_part(k, board, thread)
            _wait(k, board, waits)
