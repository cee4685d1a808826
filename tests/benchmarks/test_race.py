"""The benchmark must notice wrong answers and survive its peers."""

import os
import time

import numpy as np
import pytest

from benchmarks import datasets, oracle
from benchmarks.measure import Failed, Process
from benchmarks.peers import PEERS
from benchmarks.race import Track
from benchmarks.search import draw_ratios, run_workload
from benchmarks.workloads import Workload


def test_the_judge_allows_any_tie_order_but_no_farther_or_repeated_row():
    judge = oracle.judge_nearest(np.array([[2.0, 1.0, 2.0, 2.0, 2.000001]]), k=3)
    assert judge(np.array([[1, 0, 2]]))
    assert judge(np.array([[1, 3, 2]]))
    assert not judge(np.array([[1, 0, 4]]))
    assert not judge(np.array([[1, 0, 0]]))


def test_a_process_starts_again_after_a_crash_or_a_timeout():
    with Process() as process:
        with pytest.raises(Failed, match="crashed"):
            process.call(os._exit, 1)
        with pytest.raises(Failed, match="stopped"):
            process.call(time.sleep, 60, timeout=0.1)
        assert process.call(os.getpid) != os.getpid()


def test_a_small_workload_runs_from_data_to_chart(tmp_path):
    workload = Workload("small", 2, lambda: datasets.gaussian(500, 3, 40), ("tree",))
    with Track(repeats=1) as track:
        row = run_workload(track, workload, [peer for peer in PEERS if peer.library == "SciPy"])
    assert row.ours.right
    assert row.peers["SciPy"].right
    assert row.ratio == row.peers["SciPy"].seconds / row.ours.seconds
    draw_ratios([row], tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
