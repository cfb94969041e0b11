"""A session holds about as much memory as its runs use at once, and gives it back when asked."""

import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import arrayort
from arrayort.eps.cpu import workspaces
from arrayort.eps.cpu.workspaces import Workspace, Workspaces
from tests.support import assert_same, build, floats, node, session

MIB = 1 << 20
FEEDS = {"x": floats(1024, 8)}
# The value between the products takes 8 KiB for each row.
MODEL = build(
    [node("MatMul", ["x", "up"], ["wide"]), node("MatMul", ["wide", "down"], ["y"])],
    FEEDS,
    {"up": floats(8, 2048), "down": floats(2048, 8)},
)


@pytest.fixture
def held(monkeypatch):
    """Gives the sizes in MiB of the large workspaces that are alive, and counts in `made` all that were made."""
    made, allocate = [], Workspace.allocate

    def tracked(nbytes):
        memory = allocate(nbytes)
        made.append((weakref.ref(memory), nbytes // MIB))
        return memory

    def sizes():
        return sorted(size for memory, size in made if size and memory() is not None)

    monkeypatch.setattr(Workspace, "allocate", staticmethod(tracked))
    sizes.made = made
    return sizes


def use(lender, *sizes):
    """As runs that overlap."""
    for workspace in [lender.take(size * MIB) for size in sizes]:
        lender.give_back(workspace)


@pytest.mark.parametrize("small", [1, 10, 40])
def test_small_requests_do_not_occupy_large_workspaces(small, held):
    lender = Workspaces()
    for turn in range(32):
        sizes = [small] * 15
        sizes.insert(turn % 16, 100)
        use(lender, *sizes)
    assert held() == [small] * 15 + [100]
    assert len(held.made) == 16


def test_runs_that_never_overlap_share_one_workspace(held):
    lender = Workspaces()
    for size in [1, 5, 100, 20, 3] * 3:
        use(lender, size)
    assert (held(), len(held.made)) == ([100], 3)


def test_growing_requests_replace_their_workspaces_now_and_then(held):
    lender = Workspaces()
    for size in range(20, 100):
        use(lender, size, size)
    assert len(held()) == 2
    assert len(held.made) < 25


@pytest.mark.parametrize("burst", [[50], [50] * 8])
def test_a_workspace_that_is_no_longer_needed_goes(burst, held, monkeypatch):
    lender = Workspaces()
    monkeypatch.setattr(workspaces, "monotonic", lambda: 0)
    use(lender, *burst)
    for second in range(15):
        monkeypatch.setattr(workspaces, "monotonic", lambda second=second: second)
        use(lender, 2)
    assert held() == [2]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_released_pages_go_back_to_the_system():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * workspaces.mmap.PAGESIZE

    np.ones(30 * MIB, np.uint8)  # Once that is freed, malloc keeps smaller blocks in its heap.
    lender = Workspaces()
    workspace = lender.take(20 * MIB)
    workspace.memory[:] = 1
    lender.give_back(workspace)
    del workspace
    before = resident()
    lender.release()
    assert before - resident() > 16 * MIB


def test_without_the_arena_nothing_is_kept(held):
    options = arrayort.SessionOptions()
    options.enable_cpu_mem_arena = False
    lean, usual = arrayort.InferenceSession(MODEL, options), session(MODEL)
    results = lean.run(None, FEEDS)
    assert held() == []
    assert_same(results, usual.run(None, FEEDS))
    assert held() == [8]


@pytest.mark.parametrize(("devices", "left"), [("cpu:0", []), ("gpu:0;cpu:0", []), ("gpu:0", [8]), ("", [8])])
@pytest.mark.parametrize("method", ["run", "run_with_ort_values"])
def test_a_run_can_shrink_the_arena(devices, left, method, held):
    native, options = session(MODEL), arrayort.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", devices)
    getattr(native, method)(None, {"x": arrayort.OrtValue.ortvalue_from_numpy(FEEDS["x"])}, options)
    assert held() == left


def test_an_unknown_device_cannot_be_shrunk():
    options = arrayort.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "1")
    with pytest.raises(arrayort.errors.InvalidArgument, match="devices such as 'cpu:0', not '1'"):
        session(MODEL).run(None, FEEDS, options)
