"""The models to export: some that `fit` and `conformal` make, and some written here to reach what a fit seldom does."""

from collections.abc import Callable
from typing import Any

import numpy as np
from rows import CLASSES, ODD, SHOPS

Json = dict[str, Any]

CLICK = ["--label", "y", "--prediction", "p"]
SPEND = ["--label", "spend", "--prediction", "amount", "--by", "shop,Flag,user:age"]
ODD_NAMES = f"shop,select,größe,user:age,model.score,Flag,is-new,{ODD}"
SETS = ["--label", "kind", *(f"--class-probability={name}=p{index}" for index, name in enumerate(CLASSES))]
LISTED = [
    "--label",
    "CASE WHEN kind = 'it''s' THEN 0 WHEN kind = 'a, b' THEN 2 ELSE 1 END",
    "--class-probabilities",
    "chances",
]

FITTED = {
    "span": [*CLICK, "--by", ODD_NAMES, "--categorical", "select,größe"],
    "dates": [*CLICK, "--by", "day,Flag"],
    "timestamps": [*CLICK, "--by", "moment"],
    "codes": [*CLICK, "--by", "padded,numeric", "--categorical", "padded,numeric"],
    "declared": [*CLICK, "--by", "a + b"],
    "unchanged": [*CLICK, "--tolerance", "1"],
    "sql": [
        *["--label", "y", "--prediction", "1 / (1 + exp(-logit))", "--by", "clicks / views,upper(shop)"],
        *["--group", 'old="user:age" > 60', "--group", "new=is-new"],
    ],
    "boost": [*CLICK, "--by", ODD_NAMES, "--method", "boost"],
    "sharp": ["--label", "y", "--prediction", "1 / (1 + exp(-9 * logit))", "--by", "shop,Flag"],
    "monotone": [*CLICK, "--by", "shop,Flag,user:age", "--monotone"],
    "monotone-pair": [*SPEND, "--property", "mean-variance", "--monotone", "--method", "boost"],
    "cell": [*CLICK, "--by", "shop,Flag,user:age", "--method", "cell", "--levels", "20", "--alpha", "1e-4"],
    "log": [*SPEND, "--property", "mean"],
    "identity": [*SPEND, "--property", "quantile:0.9", "--link", "identity"],
    "variance": [*SPEND, "--property", "mean-variance"],
    "mad": [*SPEND, "--property", "median-mad", "--risk-prediction", "spread"],
    "cvar": [*SPEND, "--property", "quantile-cvar:0.9", "--risk-prediction", "tail"],
    "cell-pair": [*SPEND, "--property", "mean-variance", "--method", "cell", "--levels", "10", "--alpha", "1e-5"],
    "embedding": [*CLICK, "--by", "Flag", "--embedding", "vector", "--method", "boost"],
    "classes": [*SETS, "--by", "shop,Flag,user:age", "--group", "new=is-new"],
    "class-trees": [*LISTED, "--by", "shop,Flag", "--embedding", "vector", "--method", "boost"],
    "class-network": [*LISTED, "--embedding", "vector", "--method", "local", "--tolerance", "1"],
}

CONFORMAL = {
    "intervals": [*SPEND, "--group", "new=is-new"],
    "ranged": [*SPEND, "--range", "0,1000", "--coverage", "0.8"],
    "split": ["--label", "spend", "--prediction", "amount", "--method", "split"],
    "sets": [*SETS, "--by", "shop,Flag", "--coverage", "0.7"],
    "split-sets": [*SETS, "--method", "split", "--coverage", "0.3"],
    "thresholds": ["--score", "ln(spend)", "--by", f"shop,Flag,{ODD}"],
    "replicable": ["--score", "spend", "--method", "replicable", "--seed", "7", "--grid-width", "0.5"],
}

WITHOUT_ROUNDS = ["unchanged", "split", "split-sets", "replicable"]

PREDICATES = [
    '"user:age" > 60 AND NOT "is-new"',
    '"user:age" IS NULL OR "model.score" BETWEEN -0.5 AND 0.1',
    '"is-new" IS NOT TRUE',
    '"is-new" IS FALSE',
    "clicks IS DISTINCT FROM views",
    "shop IN ('it''s', 'back\\slash', '${env:HOME}', '')",
    "clicks NOT IN (1, 2)",
    "shop LIKE 'n_r%'",
    "shop NOT ILIKE 'NOR%'",
    "clicks / views > 1.4",
    "clicks / 2 = 1.5",
    "clicks % 3 = -1",
    "clicks - views - 1 > -(2 - views) * 2",
    "CAST(logit * 3 AS INT) = 1",
    "CAST(clicks > 2 AS INT) + views = 3",
    "CAST(views AS VARCHAR) || shop = '2north'",
    "CASE views WHEN 1 THEN clicks WHEN 2 THEN 3 END > 2",
    "CASE WHEN clicks > 3 THEN 'a' ELSE shop END = 'a'",
    "coalesce(clicks, 9) = 9 OR nullif(views, 1) IS NULL",
    "nvl2(clicks, views, 3) = 3",
    'greatest(clicks, "größe", 1) < 2 OR least(clicks, views) = 5',
    "round(clicks / 2) = 3",
    "floor(logit) = 0 OR ceil(logit) = -1",
    "abs(logit) > sqrt(views)",
    "ln(views) < 0.5",
    "log10(views + 1) > 0.5 AND log(views + 1) < 0.75",
    "power(views, 2) > exp(logit + 2)",
    "exp(logit * 800) > 2 OR exp(logit * 800) = 0",
    "power(logit, 0.5) < 1",
    "power(clicks * 100, 201) < -1e300 OR power(logit / 100, 200) = 0",
    "logit % 0.5 > 0.25",
    "huge % 2 = 1",
    "CAST(huge AS BIGINT) % 2 = 1",
    'CAST("is-new" AS INT) + CAST("is-new" AS DOUBLE) = 2',
    'CAST("model.score" AS DOUBLE) > 0.1',
    "clicks / views < 0.5",
    '"numeric" / 3 > 0.33333',
    "length(trim(shop)) = 5 AND lower(shop) <> shop",
    "substr(shop, 2, 2) = 'or' OR left(shop, 1) = 's' OR right(shop, 1) = '%'",
    "starts_with(shop, 'n') AND ends_with(shop, 'h')",
    "concat(shop, views) = '3' OR replace(shop, 'a', 'o') = 'non'",
    "day >= DATE '2024-02-01' AND moment < TIMESTAMP '2024-02-02 14:00:00'",
    "extract(dow FROM day) = 6 OR date_part('hour', moment) = 10",
    "extract(month FROM moment) = 2 AND CAST(moment AS DATE) <> '2024-02-02'",
]

COLUMNS: list[Json] = [
    {"kind": "categorical", "name": "shop", "values": SHOPS[:-1]},
    {"kind": "categorical", "name": "select", "values": ["0", "1", "2.0", "3"]},
    {"kind": "categorical", "name": "Flag", "values": ["True", "false"]},
    {"kind": "numeric", "name": "user:age", "edges": list(range(20, 80, 2)), "whole": False},
    {"kind": "numeric", "name": "model.score", "edges": [step / 10 for step in range(-20, 20)], "whole": False},
    {"kind": "numeric", "name": "clicks", "edges": list(range(-2, 9)), "whole": True},
    {"kind": "numeric", "name": "logit", "edges": [step / 8 for step in range(-16, 16)], "whole": False},
    {"kind": "group", "name": "new", "sql": "is-new"},
]
LOGIT = {"link": "logit", "origin": 0.0, "step": 2**-10, "clamp": [1e-6, 1 - 1e-6]}
ALL_LEVELS = [-20000, 20000]


def model(kind: str, scale: Json, rounds: list[Json], columns: list[Json] = COLUMNS) -> Json:
    roles = {"prediction": "p", "label": "y", "weight": None, "weights_are": "sampling", "split_by": None}
    head = {"format_version": 1, "kind": kind, "property": "probability", "roles": roles}
    return {**head, "scale": scale, "columns": columns, "rounds": rounds}


def predicates() -> Json:
    groups = [{"kind": "group", "name": f"g{index}", "sql": sql} for index, sql in enumerate(PREDICATES)]
    patches = [{"when": [{"group": f"g{at}"}], "levels": ALL_LEVELS, "shift": 10 + at} for at in range(len(groups))]
    return model("span", LOGIT, [{"patches": patches}], groups)


# Categories as one type spells them, for columns that the new rows have in another.
RESPELT = {
    "padded": ["00", "01", "2.000000000", "3.0"],
    "numeric": ["0", "1", "02"],
    "numeral": ["01", "1", "2.5", "-2.50", "1.1", "0"],
    "views": ["true", "False"],
    "is-new": ["0", "1"],
    "large": ["12345678", "12345680.000"],
    "huge": [str(2**53 + offset) for offset in range(1, 200, 2)],
    "midnight": ["2024-01-29", "2024-01-30"],
    "day": ["2024-01-29T00:00:00", "2024-01-31 00:00:00"],
    "moment": ["2024-01-29 09:30:00", "2024-01-30T10:30:00Z"],
}


def respelt() -> Json:
    columns = [{"kind": "categorical", "name": name, "values": values} for name, values in RESPELT.items()]
    groups = [{"column": name, "in": [value]} for name, values in RESPELT.items() for value in values]
    patches = [{"when": [group], "levels": ALL_LEVELS, "shift": 10 + at} for at, group in enumerate(groups)]
    return model("span", LOGIT, [{"patches": patches}], columns)


def all_codes(column: Json) -> list[int]:
    return list(range(len(column.get("values", column.get("edges", []))) + 2))


def condition(column: Json, codes: list[int]) -> Json:
    """Code 0 is null, and a category's last code is every unlisted value. Buckets must be adjacent."""
    name = column["name"]
    if column["kind"] == "group":
        return {"group" if 1 in codes else "not_group": name}
    if column["kind"] == "categorical":
        values = [None, *column["values"]]
        has_others = len(values) in codes
        named = [value for code, value in enumerate(values) if (code in codes) != has_others]
        return {"column": name, "not_in" if has_others else "in": named}
    edges, buckets = [None, *column["edges"], None], [code for code in codes if code > 0]
    if not buckets:
        return {"column": name, "in": [None]}
    return {"column": name, "from": edges[min(buckets) - 1], "below": edges[max(buckets)], "or_null": 0 in codes}


def halves(column: Json, codes: list[int], rng: np.random.Generator) -> tuple[list[int], list[int]]:
    if column["kind"] == "numeric" and codes[0] == 0 and rng.random() < 0.5:
        codes = [*codes[1:], 0]
    elif column["kind"] == "categorical":
        codes = rng.permutation(codes).tolist()
    cut = rng.integers(1, len(codes))
    return sorted(codes[:cut]), sorted(codes[cut:])


def leaves(codes: dict[int, list[int]], levels: list[int], depth: int, rng: np.random.Generator) -> list[Json]:
    if depth == 0:
        when = [condition(COLUMNS[index], own) for index, own in codes.items()]
        shift = int(rng.integers(-9, 10))
        return [{"when": when, "levels": levels, "shift": shift}] if shift else []
    index = int(rng.integers(len(COLUMNS)))
    own = codes.get(index, all_codes(COLUMNS[index]))
    if len(own) > 1:
        sides = halves(COLUMNS[index], own, rng)
        return [leaf for side in sides for leaf in leaves({**codes, index: side}, levels, depth - 1, rng)]
    cut = sum(levels) // 2
    return leaves(codes, [levels[0], cut], depth - 1, rng) + leaves(codes, [cut + 1, levels[1]], depth - 1, rng)


def forest(rounds: int, trees: int, depth: int) -> Json:
    rng = np.random.default_rng(1)
    grown = [[leaf for _ in range(trees) for leaf in leaves({}, ALL_LEVELS, depth, rng)] for _ in range(rounds)]
    return model("boost", LOGIT, [{"patches": patches, "max_shift": 150} for patches in grown])


def slopes(is_monotone: bool) -> Json:
    """Trees whose leaves all have a slope, so that a row has several."""
    rng, trees = np.random.default_rng(2), forest(rounds=3, trees=4, depth=3)
    for patch in (patch for one in trees["rounds"] for patch in one["patches"]):
        patch |= {"slope": int(rng.integers(-9000, 9000)) / 2**16, "pivot": int(rng.integers(-2000, 2000))}
    rounds = [{"patches": one["patches"]} for one in trees["rounds"]]
    return {**trees, "format_version": 3, "monotone": is_monotone, "rounds": rounds}


def cells(levels: int, is_pair: bool = False) -> Json:
    """2,000 rounds of one patch. The fewer the levels, the more of them must follow one another."""
    rng = np.random.default_rng(levels)
    step = 1 / (levels + 1)
    scale = {"link": "identity", "origin": 0.0, "step": step, "clamp": [step, levels * step]}
    rounds = []
    for _ in range(2000):
        columns = [COLUMNS[index] for index in rng.choice(len(COLUMNS), size=2, replace=False)]
        when = [condition(column, [int(rng.choice(all_codes(column)))]) for column in columns]
        level, other = rng.integers(1, levels + 1, 2).tolist()
        patch = {"when": when, "levels": [level, level], "shift": int(rng.choice([-3, -2, -1, 1, 2, 3]))}
        if is_pair:
            rounds.append(
                {"part": rng.choice(["first", "risk"]), "patches": [{**patch, "other_levels": [other, other]}]}
            )
        else:
            rounds.append({"patches": [patch]})
    pair = {"property": "mean-variance", "risk": {"scale": scale, "start": 0.4}} if is_pair else {}
    return {**model("cell", scale, rounds), **pair}


WRITTEN: dict[str, Callable[[], Json]] = {
    "predicates": predicates,
    "respelt": respelt,
    "small-forest": lambda: forest(rounds=4, trees=5, depth=4),
    "large-forest": lambda: forest(rounds=1, trees=42, depth=8),
    "slopes": lambda: slopes(is_monotone=False),
    "rounded-slopes": lambda: slopes(is_monotone=True),
    "wide-cells": lambda: cells(100),
    "deep-cells": lambda: cells(5),
    "deep-pair": lambda: cells(3, is_pair=True),
}
