"""(quantile, CVaR) on real stock losses: the folder has stocks.fit.parquet and stocks.test.parquet."""

import argparse
from pathlib import Path

import duckdb
from common import levelset

TAU = 0.975


def figures(rows: Path, quantile: str, cvar: str) -> str:
    score = f"({quantile} + greatest(loss - {quantile}, 0) / {1 - TAU})"
    fz0, coverage, bias = duckdb.execute(
        f"SELECT avg({score} / {cvar} + ln({cvar}) - 1), avg((loss <= {quantile})::INT), avg({cvar}) / avg({score}) - 1 "
        f"FROM '{rows}'"
    ).fetchall()[0]
    return f"{fz0:.4f} | {coverage:.4f} | {bias:+.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    model, output, test = args.scratch / "model.json", args.scratch / "risk.parquet", args.data / "stocks.test.parquet"
    flags = ["--input", args.data / "stocks.fit.parquet", "--property", f"quantile-cvar:{TAU}", "--label", "loss"]
    flags += ["--prediction", "var975", "--risk-prediction", "es975", "--model", model]
    flags += ["--by", "ticker,sector,vol_regime,weekday,year,previous_loss"]
    print(f"| | FZ0 | coverage | bias of CVaR |\n| input | {figures(test, 'var975', 'es975')} |")
    for more in ("--method span", "--method span --holdout 0", "--method boost", "--method boost --holdout 0"):
        levelset("fit", *flags, *more.split())
        levelset("apply", "--input", test, "--model", model, "--output", output, "--overwrite")
        print(f"| `{more}` | {figures(output, 'calibrated', 'calibrated_risk')} |", flush=True)


if __name__ == "__main__":
    main()
