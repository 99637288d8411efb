"""What the benchmarks share: running levelset, timing a process, and making synthetic logs."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LEVELSET = os.environ.get("LEVELSET_BINARY", str(ROOT / "target" / "release" / "levelset"))
LOG_COLUMNS = ["country", "device", "surface", "tier", "hour", "age", "spend"]
FEW_COLUMNS = ["country", "device", "tier"]
CLICKS = ["--label", "click", "--prediction", "p_click"]


@dataclass
class Timing:
    seconds: float
    peak_megabytes: float


@dataclass
class Run(Timing):
    processor_seconds: float
    output: str

    @property
    def summary(self) -> dict[str, Any]:
        return dict(json.loads(self.output))


# A child's peak memory starts at its parent's, so a small process goes between.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measure(command: list[str]) -> Run:
    """Wall time and peak resident memory of a whole process, which must succeed."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, *command], stdout=subprocess.PIPE, text=True, check=True
    )
    *output, figures = done.stdout.splitlines()
    seconds, megabytes, processor_seconds = map(float, figures.split())
    return Run(seconds, megabytes, processor_seconds, "\n".join(output))


def levelset(*arguments: object) -> Run:
    return measure([LEVELSET, *map(str, arguments), "--summary", "-"])


def fit_clicks(logs: Path | str, model: Path, columns: list[str], *more: object) -> Run:
    return levelset("fit", "--input", logs, *CLICKS, "--by", ",".join(columns), "--model", model, *more)


@dataclass
class Workers:
    processes: list[subprocess.Popen[str]]
    flags: list[str]

    def peak_megabytes(self) -> float:
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in self.processes]
        return max((int(status.split("VmHWM:")[1].split()[0]) / 1024 for status in statuses), default=0)


@contextmanager
def workers(count: int, *more: str, program: str = LEVELSET) -> Iterator[Workers]:
    """This many one-thread workers. With none, a job gets two threads of its own."""
    command = [program, "worker", "--listen", "127.0.0.1:0", "--threads", "1", "--log-format", "json", *more]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(count)]
    try:
        addresses = [json.loads(process.stderr.readline())["address"] for process in processes if process.stderr]
        yield Workers(processes, ["--workers", ",".join(addresses)] if addresses else ["--threads", "2"])
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def make_logs(folder: Path, *flags: object) -> None:
    subprocess.run([sys.executable, str(ROOT / "benches" / "make_logs.py"), str(folder), *map(str, flags)], check=True)


def synthetic_logs(scratch: Path, rows: int, first_id: int = 0) -> Path:
    """Made once, and kept in the scratch folder for later runs."""
    folder = scratch / f"logs-{rows}-from-{first_id}"
    if not (folder / "_SUCCESS").exists():
        make_logs(folder, "--rows", rows, "--first-id", first_id)
        (folder / "_SUCCESS").touch()
    return folder
