"""`fit` and `audit` on a billion rows under a memory limit, beside a tenth of the rows under a tenth of it."""

import argparse
import shutil
from pathlib import Path

from common import CLICKS, FEW_COLUMNS, levelset, make_logs, synthetic_logs, workers

FILES = 100
BYTES_PER_ROW = 7


def run(logs: Path, limit: str, count: int, command: list[object]) -> float:
    """Nanoseconds per row."""
    with workers(count, "--memory-limit", limit) as cluster:
        flags = ["--input", logs, *CLICKS, "--by", ",".join(FEW_COLUMNS), "--memory-limit", limit, *cluster.flags]
        result = levelset(*command, *flags)
        peak = max(result.peak_megabytes, cluster.peak_megabytes())
    summary = result.summary
    rows, traffic = summary["rows"]["used"], summary.get("workers", {"bytes_sent": 0, "bytes_received": 0})
    cells = [command[0], f"{rows:,}", limit, count, f"{result.seconds:.1f}", f"{result.seconds / rows * 1e9:.0f}"]
    cells += [len(summary.get("rounds", [0])), f"{peak:.0f} MB"]
    print(
        "|", *(f"{cell} |" for cell in cells), f"{(traffic['bytes_sent'] + traffic['bytes_received']) / 1e6:.0f} MB |"
    )
    return float(result.seconds / rows * 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000_000)
    parser.add_argument("--linked", action="store_true", help="save time: link a tenth of the rows under ten names")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2], help="0 is one process")
    args = parser.parse_args()
    folder = args.scratch / f"billion-{args.rows}"
    logs, models = folder / "logs", {count: folder / f"model-{count}.json" for count in args.workers}
    # Making the rows takes longest, so a run that was cut short leaves them for the next.
    if args.linked:
        logs.mkdir(parents=True)
        for number, file in enumerate(sorted(synthetic_logs(args.scratch, args.rows // 10).glob("*.parquet"))):
            for copy in range(10):
                (logs / f"part-00{copy}{number}.parquet").hardlink_to(file)
    elif not (logs / "_SUCCESS").exists():
        logs.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(logs).free < 1.5 * BYTES_PER_ROW * args.rows:
            raise SystemExit(f"{args.scratch} needs {1.5 * BYTES_PER_ROW * args.rows / 1e9:.0f} GB free")
        columns = ",".join([*FEW_COLUMNS, "p_click", "click"])
        make_logs(logs, "--rows", args.rows, "--files", FILES, "--columns", columns)
        (logs / "_SUCCESS").touch()

    print("| command | rows | limit | workers | seconds | ns a row | rounds | peak memory | on the wire |")
    for count in args.workers:
        commands: list[list[object]] = [["fit", "--model", models[count]], ["audit"]]
        for command in commands:
            tenth = run(logs / "part-000?.parquet", "400M", count, command)
            print(f"Time per row grew {run(logs, '4G', count, command) / tenth:.2f} times.", flush=True)
    is_same = len({model.read_text() for model in models.values()}) == 1
    shutil.rmtree(folder)
    if not is_same:
        raise SystemExit("the workers' model differs")


if __name__ == "__main__":
    main()
