"""The commands' keywords, for type checkers and editors. The library has their defaults and checks."""

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from ._result import Stored

Path: TypeAlias = str | os.PathLike[str]
ModelOrPath: TypeAlias = Stored | Path
Names: TypeAlias = str | Iterable[str]
Named: TypeAlias = Mapping[str, str] | Names
Version: TypeAlias = str | int | datetime.date


class Process(TypedDict, total=False):
    threads: int | None
    memory_limit: str | int | None
    spill_dir: Path | None
    spill_limit: str | int | None
    token_file: Path | None
    insecure: bool
    metrics_listen: str | None


class Job(Process, total=False):
    input: Any
    query: str | None
    source: Mapping[str, Any] | Names | None
    as_of: Version | Mapping[str, Version] | None
    catalog: str | None
    catalog_option: Named | None
    row_id: str | None
    where: str | None
    skip_invalid: bool
    summary: Path | None
    explain: bool
    progress: bool | None
    workers: Names | None
    worker_wait: float
    worker_timeout: float
    straggler_wait: float
    tls_ca: Path | None
    tls_name: str | None


class Groups(TypedDict, total=False):
    by: Names | None
    categorical: Names | None
    depth: int
    group: Named | None


class Weights(TypedDict, total=False):
    prediction: str | None
    weight: str | None
    weights_are: Literal["sampling", "counts"] | None


class Judged(Job, Groups, Weights, total=False):
    label: str | None
    split_by: str | None
    time: str | None
    period: Literal["hour", "day", "week", "month"] | None
    label_delay: int | None


class Classes(TypedDict, total=False):
    class_probability: Named | None
    class_probabilities: str | None
    classes: str | Iterable[str | int] | None


class Gated(Judged, Classes, total=False):
    risk_prediction: str | None
    gate: bool
    max_missing: float | None


class Reported(Gated, total=False):
    embedding: str | None
    property: str | None
    identification: str | None
    risk_score: str | None
    seed: int
    report: Path | None


class Output(TypedDict, total=False):
    output: Path | None
    overwrite: bool
    partition_by: Names | None
    output_prefix: str | None


class Fit(Reported, total=False):
    method: Literal["span", "boost", "auto", "cell", "local", "quantized"]
    monotone: bool
    horizon: int | None
    tolerance: str | float | None
    link: Literal["logit", "log", "identity"] | None
    levels: int | None
    alpha: float | None
    range: tuple[float, float] | None
    holdout: float
    holdout_where: str | None
    model: Path | None
    archive: Path | None
    against: ModelOrPath | None
    state: Path | None
    restart: bool


class Apply(Job, Output, total=False):
    prediction: str | None
    risk_prediction: str | None
    replace_partitions: bool
    no_manifest: bool


class Audit(Reported, total=False):
    model: ModelOrPath | None
    tolerance: str | float | None
    max_groups: int


class Monitor(Reported, total=False):
    model: ModelOrPath | None
    recent: int
    history: int | None
    until: Version | None


class Compare(Gated, total=False):
    model: ModelOrPath | Sequence[ModelOrPath]


class Explain(Job, total=False):
    model: ModelOrPath
    prediction: str | None
    risk_prediction: str | None
    max_groups: int
    max_rows: int


class Prevalence(Job, Weights, total=False):
    model: ModelOrPath
    per: str | None


class Conformal(Judged, total=False):
    class_probability: Named | None
    class_score: Literal["probability", "cumulative"] | None
    score: str | None
    range: tuple[float, float] | None
    coverage: float
    method: Literal["multivalid", "split", "replicable", "adaptive"]
    tolerance: str | float | None
    holdout: float
    holdout_where: str | None
    seed: int
    model: Path | None
    report: Path | None
    plan: bool
    grid_width: float | None
    planned_rows: int | None
    seedless: bool
    disagreement: float | None
    excess: float | None
    failure_rate: float | None
    density_ratio: float | None
    attributes: int | None
    always_select: bool
    label_conditional: bool
    outliers: bool
    test_level: float | None
    min_rows: int | None


class Online(Job, Groups, Output, total=False):
    order_by: str
    label: str | None
    prediction: str | None
    score: str | None
    property: str | None
    range: tuple[float, float] | None
    label_time: str | None
    labels: Any
    label_wait: int
    edges: Mapping[str, Sequence[float]] | None
    per: str | None
    method: str
    levels: int
    lipschitz: float | None
    coverage: float | Sequence[float] | None
    discount: float | None
    seed: int
    state: Path | None
    allow_ties: bool


class Export(TypedDict, total=False):
    sql: Literal["duckdb", "postgres", "bigquery", "snowflake", "spark"] | None
    table: str | None
    onnx: Path | None
    column: Names | None
    prediction: str | None
    risk_prediction: str | None
    output_prefix: str | None
    summary: Path | None


class Properties(TypedDict, total=False):
    summary: Path | None


class Worker(Process, total=False):
    listen: str
    tls_cert: Path | None
    tls_key: Path | None
    job_timeout: float
