"""How `fit` scales over workers on one machine, and what it costs the coordinator as rows grow."""

import argparse
import statistics
from pathlib import Path

from common import LOG_COLUMNS, fit_clicks, synthetic_logs, workers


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
        with workers(count) as cluster:
            runs = [fit_clicks(logs, model, LOG_COLUMNS, *cluster.flags) for _ in range(args.repeats)]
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
