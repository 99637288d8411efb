"""Whole runs, each beside its peer in the same run. Figures are medians."""

import argparse
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import duckdb
import peers
import slow_store
from common import CLICKS, FEW_COLUMNS, LOG_COLUMNS, Run, Timing, fit_clicks, levelset, synthetic_logs
from tasks import synthetic_tasks

QUANTILE = "--prediction latency_q90 --property quantile:0.9"


def report(work: str, ours: Sequence[Timing], peer: str, theirs: Sequence[Timing], remark: str = "") -> None:
    own, other = (statistics.median(run.seconds for run in runs) for runs in (ours, theirs))
    peak, other_peak = (max(run.peak_megabytes for run in runs) for runs in (ours, theirs))
    ratio = f"{other / own:.0f} times faster" if other > 4 * own else f"{own / other:.2f} of its time"
    figures = [f"{own:.2f} s, {peak:.0f} MB", peer, f"{other:.2f} s, {other_peak:.0f} MB", ratio]
    print("|", " | ".join([work, *figures, remark]), "|", flush=True)


def grouping_sets(files: Path, columns: list[str]) -> str:
    """A count and two sums for each (column, level); continuous columns are bucketed."""
    bucketed = {"age": "age // 8 AS age", "spend": "least(floor(spend / 10), 7)::INT AS spend"}
    selected = ", ".join(bucketed.get(column, column) for column in columns)
    rows = f"SELECT {selected}, floor(p_click * 10)::INT AS level, p_click, click FROM '{files}'"
    sets = ", ".join(f"({column}, level)" for column in columns)
    return f"SELECT {', '.join(columns)}, level, count(*), sum(p_click), sum(click) FROM ({rows}) GROUP BY GROUPING SETS ({sets})"


@dataclass
class Bench:
    scratch: Path
    rows: int
    repeats: int
    slow_repeats: int

    @property
    def logs(self) -> Path:
        return synthetic_logs(self.scratch, self.rows)

    @property
    def model(self) -> Path:
        return self.scratch / "model.json"

    def compare(self, work: str, ours: Callable[[], Timing], peer: str, theirs: Callable[[], Timing]) -> None:
        """In turns, so that a busy minute slows both."""
        own, other = zip(*((ours(), theirs()) for _ in range(self.repeats)), strict=True)
        report(work, own, peer, other)

    def latency(self, command: str, flags: str) -> Callable[[], Run]:
        roles = ["--input", self.logs, "--label", "latency", "--by", ",".join(LOG_COLUMNS), "--model", self.model]
        return partial(levelset, command, *roles, *flags.split())

    def audit(self, logs: Path) -> Run:
        return levelset("audit", "--input", logs, *CLICKS, "--by", ",".join(LOG_COLUMNS))

    def duckdb(self) -> None:
        def one_pass(columns: list[str]) -> Callable[[], Timing]:
            return partial(peers.apart, peers.duckdb_query, grouping_sets(self.logs / "*.parquet", columns))

        for columns in (FEW_COLUMNS, LOG_COLUMNS):
            fit = partial(fit_clicks, self.logs, self.model, columns)
            self.compare(f"`span`, {len(columns)} columns", fit, "a DuckDB pass", one_pass(columns))
        self.compare("`audit`", partial(self.audit, self.logs), "a DuckDB pass", one_pass(LOG_COLUMNS))

        patches = self.latency("fit", QUANTILE)().summary["patches"]
        files = ["--input", self.logs, "--model", self.model, "--output", self.scratch / "calibrated", "--overwrite"]
        options = "FORMAT parquet, COMPRESSION snappy, PER_THREAD_OUTPUT, OVERWRITE"
        copy = f"COPY (FROM '{self.logs}/*.parquet') TO '{self.scratch}/copy' ({options})"
        apply, copying = partial(levelset, "apply", *files), partial(peers.apart, peers.duckdb_query, copy)
        self.compare(f"`apply`, {patches} patches", apply, "a DuckDB copy", copying)

    def csv(self) -> None:
        path = self.scratch / f"logs-{self.rows}.csv"
        if not path.exists():
            duckdb.sql(f"COPY (FROM '{self.logs}/*.parquet') TO '{path}'")
        one_pass = partial(peers.apart, peers.duckdb_query, grouping_sets(path, LOG_COLUMNS))
        self.compare("`span`, one CSV", partial(fit_clicks, path, self.model, LOG_COLUMNS), "a DuckDB pass", one_pass)

    def s3(self) -> None:
        with slow_store.serving(self.logs) as store:

            def fit(delay: float) -> Run:
                store.delay = delay
                return fit_clicks(slow_store.URL, self.model, LOG_COLUMNS)

            self.compare("`span`, S3 with 50 ms a request", partial(fit, 0.05), "none added", partial(fit, 0))

    def quantile(self) -> None:
        span = partial(fit_clicks, self.logs, self.model, LOG_COLUMNS)
        self.compare("quantile", self.latency("fit", QUANTILE), "a probability", span)

    def pairs(self) -> None:
        quantile = self.latency("fit", QUANTILE)
        pair = self.latency("fit", "--prediction latency_q90 --property quantile-cvar:0.9")
        self.compare("quantile-cvar", pair, "a quantile", quantile)
        pair = self.latency("fit", "--prediction latency_mean --property mean-variance")
        self.compare("mean-variance", pair, "a mean", self.latency("fit", "--prediction latency_mean --property mean"))
        self.compare("`conformal`", self.latency("conformal", "--prediction latency_mean"), "a quantile", quantile)

    def boost(self) -> None:
        span = partial(fit_clicks, self.logs, self.model, LOG_COLUMNS)
        self.compare("`boost`", partial(span, "--method", "boost"), "`span`", span)

    def mcgrad(self) -> None:
        for rows in (rows for rows in (100_000, 1_000_000) if rows <= self.rows):
            task = synthetic_tasks(self.scratch, rows)[0]
            test = task.rows(task.test)
            theirs = [peers.apart(peers.mcgrad_fit, task, self.scratch) for _ in range(self.slow_repeats)]
            for method in ("span", "boost"):
                ours = [task.calibrate(f"--method {method} --holdout 0", self.scratch) for _ in range(self.repeats)]
                losses = f"test loss {task.loss(test, ours[0][1]):.5f} against {task.loss(test, theirs[0][1]):.5f}"
                own, other = [run for run, _ in ours], [run for run, _ in theirs]
                report(f"`{method}`, {rows:,} rows", own, "MCGrad", other, losses)
        audits = [peers.apart(peers.mcgrad_audit, task) for _ in range(self.slow_repeats)]
        report(f"`audit`, {rows:,} rows", [self.audit(task.fit) for _ in range(self.repeats)], "MCGrad", audits)

    def hkrr(self) -> None:
        task = replace(synthetic_tasks(self.scratch, 100_000)[0], categorical=FEW_COLUMNS, numeric=[])
        theirs = [peers.apart(peers.hkrr_fit, task) for _ in range(self.slow_repeats)]
        # The two stop by different rules. The first α already passes HKRR's loss; the second makes far more patches.
        for alpha in (1e-4, 1e-5):
            flags = ["--method", "cell", "--depth", 1, "--alpha", alpha, "--holdout", 0]
            ours = [fit_clicks(task.fit, self.model, FEW_COLUMNS, *flags) for _ in range(self.repeats)]
            summary = ours[0].summary
            losses = f"fitting loss {summary['fit']['loss_after']:.5f} against {theirs[0][1]:.5f}"
            work = f"`cell`, 100,000 rows, 47 groups, α {alpha:g}, {summary['patches']} patches"
            report(work, ours, "HKRR", [run for run, _ in theirs], losses)


def main() -> None:
    parts = ["duckdb", "csv", "s3", "quantile", "pairs", "boost", "mcgrad", "hkrr"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--against", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--slow-repeats", type=int, default=3, help="for MCGrad and HKRR")
    args = parser.parse_args()
    print("| work | levelset | against | its time and memory | ratio | |")
    for name in args.against:
        getattr(Bench(args.scratch, args.rows, args.repeats, args.slow_repeats), name)()


if __name__ == "__main__":
    main()
