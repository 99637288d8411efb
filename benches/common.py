"""What the benchmarks share: running levelset, timing a process, and making synthetic logs."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LEVELSET = os.environ.get("LEVELSET_BINARY", str(ROOT / "target" / "release" / "levelset"))
LOG_COLUMNS = ["country", "device", "surface", "tier", "hour", "age", "spend"]


@dataclass
class Run:
    seconds: float
    peak_megabytes: float
    output: str

    @property
    def summary(self) -> dict[str, Any]:
        return dict(json.loads(self.output))


def measure(command: list[str]) -> Run:
    """Wall time and peak resident memory of a whole process, which must succeed."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command, output)
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def levelset(*arguments: object) -> Run:
    return measure([LEVELSET, *map(str, arguments), "--summary", "-"])


def fit_clicks(logs: Path, model: Path, columns: list[str], *more: object) -> Run:
    roles = ["--label", "click", "--prediction", "p_click"]
    return levelset("fit", "--input", logs, *roles, "--by", ",".join(columns), "--model", model, *more)


def synthetic_logs(scratch: Path, rows: int, first_id: int = 0, files: int = 8) -> Path:
    """Made once, and kept in the scratch folder for later runs."""
    folder = scratch / f"logs-{rows}-from-{first_id}"
    if not (folder / "_SUCCESS").exists():
        flags = ["--rows", str(rows), "--first-id", str(first_id), "--files", str(files)]
        subprocess.run([sys.executable, str(ROOT / "benches" / "make_logs.py"), str(folder), *flags], check=True)
        (folder / "_SUCCESS").touch()
    return folder
