"""`python -m bench.gpu`, as far as it can be tried without a GPU."""

import json
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import arrayort
from bench.agreement import difference
from bench.gpu import racers
from bench.gpu.__main__ import main
from bench.gpu.cores import thread_counts
from bench.gpu.decoder import written_decoder
from bench.gpu.networks import TINY
from bench.gpu.race import race_decoding, race_networks
from bench.gpu.report import Report
from bench.gpu.suite import run_tests

CPU = "CPUExecutionProvider"
# A machine that is lent for its GPU may have none of these, and arrayort is not installed there.
BARE_MACHINE = """
import importlib.metadata, sys
missing = "re2 llvmlite xxhash proclimits flatbuffers tqdm threadpoolctl scipy onnxruntime huggingface_hub torch"
sys.modules.update(dict.fromkeys(missing.split()))
importlib.metadata.Distribution.discover = lambda **_: iter(())

import tests.eps.cuda.kernels.harness, tests.eps.cuda.contrib_cases
from bench.gpu.__main__ import main
from tests.eps.cuda.stand_in.installing import installed
with installed():
    sys.exit(main(sys.argv[1:]))
"""


def saved_rows(folder):
    return [table["rows"] for table in json.loads((folder / "gpu.json").read_text())["tables"]]


def test_the_command_works_on_a_bare_machine(stand_in, tmp_path):
    arguments = "models", "bandwidth", "cpu", "--tiny", "--rounds", "1", "--output", tmp_path
    command = [sys.executable, "-c", BARE_MACHINE, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    assert (tmp_path / "gpu.md").read_text() + "\n" == done.stdout
    models, bandwidth, cores = saved_rows(tmp_path)
    assert [row["missed"] for row in models] == [[]] * 9
    assert len(bandwidth) == 12 and all(row["share"] > 0 for row in bandwidth)
    assert {(row["kernels"], *row["missed"]) for row in cores} == {("NumPy",)}


def test_the_cpu_races_onnx_runtime_on_one_to_all_cores(stand_in, tmp_path, monkeypatch):
    monkeypatch.setattr("bench.gpu.cores.find_spec", lambda name: None)  # PyTorch is slow to import.
    assert (thread_counts(1), thread_counts(6), thread_counts(16)) == ([1], [1, 2, 4, 6], [1, 2, 4, 8, 16])
    assert main(["cpu", "--tiny", "--rounds", "1", "--output", str(tmp_path)]) == 0
    (rows,) = saved_rows(tmp_path)
    assert len(rows) >= 3 and all(row["kernels"] == "native" and row["ONNX Runtime"] > 0 for row in rows)


def test_a_part_that_runs_out_of_time_keeps_its_rows_and_the_next_one_runs(tmp_path):
    def part(seconds, report):
        report.table("Naps", {"seconds": "d"}).add(seconds)
        assert saved_rows(tmp_path)[-1][0]["seconds"] == seconds
        time.sleep(seconds)

    report = Report({}, tmp_path)
    report.run("slow", partial(part, 600), 0.5)
    report.run("quick", partial(part, 0), 60)
    slow, stopped, quick = (rows[0] for rows in saved_rows(tmp_path))
    assert (slow["seconds"], stopped["missed"], quick["seconds"]) == (600, ["error"], 0)
    assert "stopped after 0.5 seconds" in stopped["error"]


def test_a_failed_test_is_written_at_once_and_a_stopped_suite_is_summed_up(stand_in, tmp_path, monkeypatch, request):
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)  # As in a background job.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, previous))
    (tmp_path / "test_it.py").write_text("import time\ndef test_bad(): assert 0\ndef test_hung(): time.sleep(600)\n")
    report, save = Report({}, tmp_path), Report._save

    def save_and_stop(report):
        save(report)
        if len(report.tables) == len(report.tables[0].rows) == 1:
            raise TimeoutError

    monkeypatch.setattr(Report, "_save", save_and_stop)
    report.run("tests", partial(run_tests, selection=["-n1", str(tmp_path / "test_it.py")]), 120)
    (failure, summary), _ = saved_rows(tmp_path)
    assert failure["tests"].endswith("test_bad") and (summary["tests"], summary["missed"]) == ("1 failed", ["outcome"])
    assert "assert 0" in (tmp_path / "tests.log").read_text() and "test_bad" in (tmp_path / "tests.xml").read_text()


def test_the_decoder_gives_what_onnx_runtime_does(stand_in):
    def logits(library, provider, device):
        session = racers.opened(library, decoder.model, provider, {})
        return racers.generating(library, session, device, decoder)()().astype(np.float32)

    decoder = written_decoder(TINY.decoder)
    assert (
        difference(logits(arrayort, "CUDAExecutionProvider", "cuda"), logits(racers.peer_with(CPU), CPU, "cpu")) < 0.01
    )


def test_all_racers_compute_the_same_networks(stand_in):
    pytest.importorskip("torch")
    report = Report({})
    for race in (race_networks, race_decoding):
        race(TINY, 1, report, torch_device="cpu")
    rows = [row for table in report.tables for row in table.rows]
    assert len(rows) == 13 and all(set(row["missed"]) <= {"speed"} and row["PyTorch graph"] > 0 for row in rows)
