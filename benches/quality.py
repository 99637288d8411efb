"""Test loss at the defaults beside MCGrad, isotonic regression and Platt scaling, on real tables and harder versions of them."""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import peers
from tasks import Floats, Task, real_tasks, synthetic_tasks
from variants import tied_quantile, variants
from worlds import worlds

OURS = {"span": "", "auto": "--method auto", "monotone": "--monotone"}
SIMPLE_PEERS = ("input", "isotonic", "Platt")
PEERS = (*SIMPLE_PEERS, "MCGrad")

# A difference of this many standard errors is beyond noise.
CLEARLY = 2


@dataclass
class Result:
    task: Task
    # For each source and split, each test row's loss.
    losses: dict[str, list[Floats]]
    # Whether the default fit of the first split suggested `auto`.
    is_advised: bool

    def loss(self, source: str) -> float:
        return statistics.mean(float(split.mean()) for split in self.losses[source])

    def over(self, source: str, other: str) -> float:
        return self.loss(source) / self.loss(other) - 1

    def best(self, sources: tuple[str, ...]) -> str:
        return min((source for source in sources if source in self.losses), key=self.loss)

    def is_clearly_above(self, source: str, other: str) -> bool:
        """Noise comes from the test rows, which splits share, and from the fits, which differ between splits."""
        differences = [own - its for own, its in zip(self.losses[source], self.losses[other], strict=True)]
        means = [float(split.mean()) for split in differences]
        of_rows = statistics.mean(float(split.var()) / len(split) for split in differences)
        of_fits = statistics.variance(means) if len(means) > 1 else 0
        return bool(statistics.mean(means) > CLEARLY * np.sqrt(max(of_rows, of_fits) / len(means)))

    def kept(self, source: str, other: str) -> float:
        """Its share of the other's gain over the input."""
        return self.over(source, "input") / self.over(other, "input")


def judge(splits: tuple[Task, ...], args: argparse.Namespace) -> Result:
    losses, advice = defaultdict(list), []
    for task in splits:
        rows = task.rows(task.test)
        outputs = {"input": rows[task.prediction].to_numpy(float)}
        if task.kind != "quantile":
            outputs |= {"isotonic": peers.isotonic_output(task), "Platt": peers.platt_output(task)}
            outputs["MCGrad"] = peers.mcgrad_output(task, args.scratch)
        if args.release:
            outputs["release"] = task.calibrate("--holdout 0", args.scratch, args.release)[1]
        for source, flags in OURS.items():
            fit, outputs[source] = task.calibrate(flags, args.scratch)
            advice.append(any("--method auto" in note for note in fit.summary["notes"]))
        for source, output in outputs.items():
            losses[source].append(task.losses(rows, output))
    return Result(splits[0], losses, advice[0])


def all_splits(args: argparse.Namespace) -> Iterator[tuple[Task, ...]]:
    """Only the first task of each table and kind is distorted."""
    for folder in args.data:
        seen = set()
        for task in real_tasks(folder):
            is_first = (task.table, task.kind) not in seen
            seen.add((task.table, task.kind))
            for own in filter(None, [task, tied_quantile(task)]):
                splits = [own.resplit(seed, args.scratch) for seed in range(args.splits)]
                yield from zip(*(variants(split, is_first, args.scratch) for split in splits), strict=True)
    for rows in args.rows:
        yield from ((task,) for task in synthetic_tasks(args.scratch, rows))
    if args.worlds:
        yield from worlds(args.splits, args.scratch)


def summarise(results: list[Result]) -> None:
    def show(what: str, figures: dict[str, float], among: int) -> None:
        listed = "; ".join(f"{title} {figure:+.2%}" for title, figure in sorted(figures.items(), key=lambda x: -x[1]))
        print(f"\n{what}: {len(figures)} of {among}. {listed}")

    kinds = defaultdict(list)
    for result in results:
        variant = result.task.variant
        kind = "few rows" if variant.endswith("rows") else "distorted" if variant else "as logged"
        kinds["simulated" if variant.endswith("simulated") else kind].append(result)
    print("\n| tasks | number | over |", " | ".join(OURS), "|")
    for name, own in [*kinds.items(), ("all", results)]:
        for peer in PEERS:
            having = [result for result in own if peer in result.losses]
            means = [f"{statistics.mean(result.over(source, peer) for result in having):+.2%}" for source in OURS]
            print(f"| {name} | {len(having)} | {peer} |", " | ".join(means), "|")
    for name, own in kinds.items():
        behind = {result.task.title: result.over("auto", result.best(PEERS)) for result in own}
        show(f"{name}, auto over 0.1% behind the best peer", {k: v for k, v in behind.items() if v > 0.001}, len(own))
    for source, others in (("auto", PEERS), ("span", SIMPLE_PEERS)):
        worse = [result for result in results if result.is_clearly_above(source, result.best(others))]
        figures = {result.task.title: result.over(source, result.best(others)) for result in worse}
        show(f"{source} clearly behind one of {', '.join(others)}", figures, len(results))
    for source, other, share in (("span", "release", 0.7), ("auto", "release", 1.0), ("monotone", "span", 0.9)):
        clear = [result for result in results if other in result.losses and result.is_clearly_above("input", other)]
        short = {result.task.title: result.kept(source, other) for result in clear}
        show(
            f"{source} keeps under {share:.0%} of {other}'s gain",
            {k: v for k, v in short.items() if v < share},
            len(clear),
        )
    for is_advised in (True, False):
        gains = [-result.over("auto", "span") for result in results if result.is_advised == is_advised]
        print(f"\nauto suggested: {is_advised}. It is 1% ahead on {sum(gain > 0.01 for gain in gains)} of {len(gains)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--data", type=Path, nargs="*", default=[], help="folders of real tables")
    parser.add_argument("--splits", type=int, default=3, help="of each real table; the first is the one given")
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000], help="of synthetic logs")
    parser.add_argument("--worlds", action="store_true", help="add the simulated tables of worlds.py")
    parser.add_argument("--release", help="an earlier levelset, whose gain with --holdout 0 is to be kept")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    sources, results = [*PEERS, "release", *OURS], []
    print("| task |", " | ".join(sources), "|")
    for splits in all_splits(args):
        results.append(result := judge(splits, args))
        cells = [f"{result.loss(source):.5g}" if source in result.losses else "" for source in sources]
        print(f"| {result.task.title} |", " | ".join(cells), "|", flush=True)
    summarise(results)


if __name__ == "__main__":
    main()
