"""How `fit` scales over workers on one machine, what they cost the coordinator, and what a slow one costs the job."""

import argparse
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import LOG_COLUMNS, Run, fit_clicks, synthetic_logs, workers


@contextmanager
def slowed(process: subprocess.Popen[str]) -> Iterator[None]:
    """Lets a process run for a tenth of the time, in turns so short that it never seems to be lost."""
    is_over = threading.Event()

    def throttle() -> None:
        while not is_over.is_set():
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.045)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.005)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def fit(logs: Path, model: Path, count: int, is_one_slow: bool) -> Run:
    with workers(count) as cluster:
        if not is_one_slow:
            return fit_clicks(logs, model, LOG_COLUMNS, *cluster.flags)
        with slowed(cluster.processes[-1]):
            return fit_clicks(logs, model, LOG_COLUMNS, *cluster.flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 1, 2, 8, 32], help="0 is one process")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    model = args.scratch / "model.json"

    cases = [(args.rows, count, False) for count in args.workers] + [(args.rows, 2, True), (args.rows // 10, 2, False)]
    runs: dict[tuple[int, int, bool], list[Run]] = {case: [] for case in cases}
    models = set()
    # In turns, so that a busy minute slows all alike.
    for rows, count, is_one_slow in cases * args.repeats:
        runs[rows, count, is_one_slow].append(fit(synthetic_logs(args.scratch, rows), model, count, is_one_slow))
        models.add((rows, model.read_text()))

    print("| rows | workers | seconds | coordinator's processor seconds | its MB | MB on the wire | backups |")
    for (rows, count, is_one_slow), own in runs.items():
        traffic = [run.summary.get("workers", {}) for run in own]
        figures = [
            [run.seconds for run in own],
            [run.processor_seconds for run in own],
            [run.peak_megabytes for run in own],
            [(one.get("bytes_sent", 0) + one.get("bytes_received", 0)) / 1e6 for one in traffic],
            [one.get("backups", 0) for one in traffic],
        ]
        cells = " | ".join(f"{statistics.median(figure):.2f}" for figure in figures)
        print(f"| {rows:,} | {count}{', one slow' if is_one_slow else ''} | {cells} |")
    if len(models) != 2:
        raise SystemExit("the models differ between numbers of workers")


if __name__ == "__main__":
    main()
