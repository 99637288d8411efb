"""Threads, signals, forks and workers."""

import json
import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import levelset
import pytest

# It would take minutes.
LONG_FIT = """
import sys, numpy as np, levelset
rng = np.random.default_rng(1)
rows = {f"x{at}": rng.random(500_000) for at in range(12)}
rows["y"] = (rng.random(500_000) < rows["x1"] * rows["x2"]).astype(float)
try:
    levelset.fit(rows, label="y", prediction="x0", by=list(rows)[:12], method="boost", model=sys.argv[1], progress=True)
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_fit_shows_progress_and_ctrl_c_stops_it(tmp_path):
    command = [sys.executable, "-c", LONG_FIT, tmp_path / "model.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        # Python's thread writes this while the job runs, so the job does not hold the GIL.
        assert any(line.startswith("levelset: ") and "%" in line for line in child.stderr)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "stopped\n"
    assert not (tmp_path / "model.json").exists()


def fit_and_apply(logs, clicks):
    return list(levelset.fit(logs, **clicks).apply(logs).calibrated)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_and_threads_run_their_own_jobs(logs, clicks, model):
    wanted = list(model.apply(logs).calibrated)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.starmap_async(fit_and_apply, [(logs, clicks)] * 2).get(timeout=120) == [wanted] * 2
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fit_and_apply, [logs] * 2, [clicks] * 2)) == [wanted] * 2


def test_the_packages_command_is_a_worker_that_gives_the_same_model(logs, clicks, model, tmp_path):
    logs.to_parquet(tmp_path / "logs.parquet")
    command = [sys.executable, "-m", "levelset", "worker", "--listen", "127.0.0.1:0", "--log-format", "json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            address = json.loads(worker.stderr.readline())["address"]
            fitted = levelset.fit(tmp_path / "logs.parquet", **clicks, workers=[address])
        finally:
            worker.send_signal(signal.SIGINT)
    assert fitted == model and fitted.summary["workers"]["used"] == 1 and worker.returncode == 0
    with pytest.raises(levelset.TransientError):
        levelset.fit(tmp_path / "logs.parquet", **clicks, workers=address, worker_wait=1)


def test_the_packages_command_has_the_programs_exit_status(tmp_path):
    command = [sys.executable, "-m", "levelset", "fit", "--summary", tmp_path / "summary.json"]
    assert subprocess.run(command, capture_output=True).returncode == 2
    assert json.loads((tmp_path / "summary.json").read_text())["exit_status"] == 2
