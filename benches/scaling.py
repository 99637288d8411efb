"""How `fit` scales over workers on this machine, and what it costs the coordinator as rows grow."""

import argparse
import json
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import LEVELSET, LOG_COLUMNS, fit_clicks, synthetic_logs


@contextmanager
def workers(count: int) -> Iterator[list[str]]:
    """The flags that run a job on this many one-thread workers, or with none on two threads of its own."""
    command = [LEVELSET, "worker", "--listen", "127.0.0.1:0", "--threads", "1", "--log-format", "json"]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(count)]
    try:
        addresses = [json.loads(process.stderr.readline())["address"] for process in processes if process.stderr]
        yield ["--workers", ",".join(addresses)] if addresses else ["--threads", "2"]
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    model = args.scratch / "model.json"

    print("| rows | workers | seconds | passes | coordinator's peak memory | bytes on the wire |")
    models = set()
    for rows, count in [(args.rows // 10, 2), (args.rows, 2), (args.rows, 1), (args.rows, 0)]:
        logs = synthetic_logs(args.scratch, rows)
        with workers(count) as flags:
            runs = [fit_clicks(logs, model, LOG_COLUMNS, *flags) for _ in range(args.repeats)]
        models.add((rows, model.read_text()))
        seconds, peak = statistics.median(run.seconds for run in runs), max(run.peak_megabytes for run in runs)
        traffic = runs[0].summary.get("workers", {"bytes_sent": 0, "bytes_received": 0})
        wire = (traffic["bytes_sent"] + traffic["bytes_received"]) / 1e6
        print(
            f"| {rows:,} | {count} | {seconds:.1f} | {len(runs[0].summary['rounds'])} | {peak:.0f} MB | {wire:.1f} MB |",
            flush=True,
        )
    if len(models) != 2:
        raise SystemExit("the models differ between numbers of workers")


if __name__ == "__main__":
    main()
