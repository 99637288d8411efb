"""This build beside another, such as the last release, in turns. Also what `--where` costs on a sorted file."""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
from common import CLICKS, FEW_COLUMNS, LEVELSET, LOG_COLUMNS, Run, measure, synthetic_logs, workers

SEVEN = ["--by", ",".join(LOG_COLUMNS)]
THREE = ["--by", ",".join(FEW_COLUMNS)]
LATENCY = ["--label", "latency", *SEVEN]


def compare(work: str, ours: Callable[[], Run], theirs: Callable[[], Run], repeats: int) -> None:
    both = list(zip(*((ours(), theirs()) for _ in range(repeats)), strict=True))
    seconds = [statistics.median(run.seconds for run in runs) for runs in both]
    peaks = [statistics.median(run.peak_megabytes for run in runs) for runs in both]
    cells = [f"{seconds[0]:.3f}", f"{seconds[0] / seconds[1]:.2f}", f"{peaks[0]:.0f}", f"{peaks[0] / peaks[1]:.2f}"]
    print("|", " | ".join([work, *cells]), "|", flush=True)


def run(program: str, arguments: list[object], worker_count: int = 0) -> Run:
    with workers(worker_count, program=program) as started:
        return measure([program, *map(str, arguments), *started.flags, "--summary", "-"])


@dataclass
class Bench:
    scratch: Path
    rows: int

    def copy(self, name: str, query: str) -> Path:
        """Rows of the logs as one file, which is kept for the next run."""
        path = self.scratch / f"{self.rows}-{name}"
        if not path.exists():
            rows = f"'{synthetic_logs(self.scratch, self.rows)}/*.parquet'"
            duckdb.sql(f"COPY ({query.format(rows)}) TO '{path}'")
        return path

    def jobs(self) -> dict[str, tuple[list[object], int]]:
        """Each job's arguments, and how many workers it has."""
        logs = ["--input", synthetic_logs(self.scratch, self.rows)]
        small = ["--input", self.copy("small.parquet", "FROM {} LIMIT 100000")]
        tenth = ["--input", self.copy("tenth.parquet", f"FROM {{}} LIMIT {self.rows // 10}")]
        text = ["--input", self.copy("twentieth.csv", f"FROM {{}} LIMIT {self.rows // 20}")]
        model = ["--model", self.scratch / "model.json"]
        output = ["--output", self.scratch / "calibrated", "--overwrite"]
        fit = ["fit", *CLICKS, *model]
        quantile = ["--prediction", "latency_q90", "--property", "quantile:0.9"]
        online = ["online", *tenth, *CLICKS, "--by", "device,tier", *output]
        return {
            "`span`, 3 columns": ([*fit, *logs, *THREE], 0),
            "`span`, 7 columns": ([*fit, *logs, *SEVEN], 0),
            "`apply`": (["apply", *logs, *model, *output], 0),
            "`audit`": (["audit", *logs, *CLICKS, *SEVEN], 0),
            "`span`, two workers": ([*fit, *logs, *SEVEN], 2),
            "quantile": (["fit", *logs, *LATENCY, *quantile, *model], 0),
            "`conformal`": (["conformal", *logs, *LATENCY, "--prediction", "latency_mean", *model], 0),
            "`boost`, a tenth of the rows": ([*fit, *tenth, *SEVEN, "--method", "boost"], 0),
            "`span`, a twentieth as CSV": ([*fit, *text, *SEVEN], 0),
            "`span`, 100,000 rows": ([*fit, *small, *SEVEN], 0),
            "`cell`, 100,000 rows": ([*fit, *small, *THREE, "--method", "cell", "--depth", 1, "--alpha", 1e-5], 0),
            "`online`, a tenth, in order": ([*online, "--order-by", "id"], 0),
            "`online`, a tenth, shuffled": ([*online, "--order-by", "id * 7919 % 1000003"], 0),
        }

    def audits(self, program: str) -> tuple[Callable[[], Run], Callable[[], Run]]:
        """Of the first twentieth of one sorted file, and of a file with those rows alone."""
        test = f"id < {self.rows // 20}"
        whole = self.copy("sorted.parquet", "FROM {} ORDER BY id")
        alone = self.copy("first.parquet", f"FROM {{}} WHERE {test} ORDER BY id")
        audit = ["audit", *CLICKS, *SEVEN, "--input"]
        return partial(run, program, [*audit, whole, "--where", test]), partial(run, program, [*audit, alone])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("other", help="the other levelset program")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", default="", help="run the jobs whose names hold this text")
    args = parser.parse_args()
    bench = Bench(args.scratch, args.rows)
    print("| work | seconds | over the other's | peak MB | over the other's |")
    for work, job in bench.jobs().items():
        if args.only in work:
            compare(work, partial(run, LEVELSET, *job), partial(run, args.other, *job), args.repeats)
    for name, program in (("this build", LEVELSET), ("the other", args.other)):
        if args.only in (work := f"`audit --where` over those rows alone, {name}"):
            compare(work, *bench.audits(program), args.repeats)


if __name__ == "__main__":
    main()
