"""Running one command: its rows, its temporary files, its progress and Ctrl-C."""

import contextlib
import json
import logging
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from typing import Any

from . import _internal
from ._arguments import WRITE_A_MODEL, Arguments
from ._errors import Error, InputError
from ._frames import POSITION, Frame, named_in, rows_of
from ._result import Result

POLL_SECONDS = 0.1
# A job that is stuck in a call to a store is not waited for longer than this.
GRACE_SECONDS = 5.0
# Shorter work shows no progress.
QUIET_SECONDS = 1.0

WRITE_ROWS = {"apply", "online", "anomaly label"}
# Their page costs no further pass over the rows.
ALWAYS_REPORT = {"audit", "monitor"}

logger = logging.getLogger("levelset")


def run(command: str, rows: object, given: Mapping[str, Any]) -> tuple[Result, bytes | None]:
    """Returns the result, and the model if one was made. What is not given a place goes through a temporary folder."""
    keywords = {name: value for name, value in given.items() if value is not None}
    progress = keywords.pop("progress", None)
    if rows is not None and "input" in keywords:
        raise InputError("give the rows once: as the first argument, or as `input`")
    rows = keywords.pop("input", rows)
    if (frame := rows_of(rows)) is None and rows is not None:
        paths = rows if isinstance(rows, list | tuple) else [rows]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError(f"the rows must be a frame, an Arrow stream, a dict of columns or paths, not {rows!r:.60}")
        keywords["input"] = paths
    if keywords.get("output") == "-" or keywords.get("summary") == "-":
        raise InputError("`-` is the program's standard output; leave the keyword out, and use what is returned")

    with tempfile.TemporaryDirectory(prefix="levelset-") as temporary:
        folder = os.path.realpath(temporary)
        own = {name: os.path.join(folder, file) for name, file in _places(command).items() if name not in keywords}
        if "output" in own:
            # Workers could not write to this machine's disk.
            keywords.pop("workers", None)
        arguments = Arguments(command, keywords | own, folder)
        batches = None
        if frame is not None:
            copies_all = command in WRITE_ROWS and "output" not in own
            is_read = (lambda _: True) if copies_all else named_in(arguments.texts())
            drops_rows = "where" in keywords or command == "anomaly label"
            batches = frame.numbered(is_read) if "output" in own and drops_rows else frame.read(is_read)
        try:
            outcome = _wait(_internal.Job(arguments.line(), batches), progress)
        except Error as error:
            raise type(error)(str(error).replace(folder + os.sep, "")) from None

        summary = json.loads(outcome.summary.replace(json.dumps(folder + os.sep, ensure_ascii=False)[1:-1], "")) or {}
        text = outcome.text if command == "export" else _closing_text(outcome.text, folder, own, frame is not None)
        result = Result(summary, outcome.gate_failed, _text=text, _page=outcome.page)
        if keywords.get("explain"):
            return result, None
        if report := (keywords | own).get("report"):
            result._page = _internal.read(os.fspath(report)).decode()
        if "output" in own:
            result.rows = _rows_written(own["output"], frame, summary.get("columns", []))
        return result, outcome.model.encode() if outcome.model else None


def _places(command: str) -> dict[str, str]:
    places = [
        (WRITE_A_MODEL, "model", "model.json"),
        (WRITE_ROWS, "output", "rows.parquet"),
        (ALWAYS_REPORT, "report", "report.html"),
    ]
    return {keyword: file for commands, keyword, file in places if command in commands}


def _closing_text(text: str, folder: str, own: Mapping[str, str], is_in_memory: bool) -> str:
    """Without the files that the caller never sees."""
    if "model" in own:
        text = text.replace(f"Wrote {own['model']}", "Made a model")
    if "output" in own:
        text = text.replace(own["output"], "`rows`")
    if is_in_memory:
        text = text.replace(" from 1 file", "", 1)
    return _internal.reworded(text.replace(folder + os.sep, ""))


def _rows_written(path: str, frame: Frame | None, added: list[str]) -> Any:
    if frame is not None:
        return frame.extended(_internal.Rows.read(path, [*added, POSITION]), added)
    import pyarrow as pa

    return pa.table(_internal.Rows.read(path, None))


def _wait(job: _internal.Job, progress: bool | None) -> _internal.Outcome:
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    shown_from = time.monotonic() + (QUIET_SECONDS if progress is None else 0)
    line = ""
    try:
        while (outcome := job.wait(POLL_SECONDS)) is None:
            _log_warnings()
            stage, share = job.progress()
            if stage and (is_watched if progress is None else progress) and time.monotonic() >= shown_from:
                line = _replace_line(line, f"levelset: {stage} {share:.0%}")
        return outcome
    except Error:
        raise
    except BaseException:
        job.cancel()
        with contextlib.suppress(Error):
            job.wait(GRACE_SECONDS)
        raise
    finally:
        _replace_line(line, "")
        _log_warnings()


def _replace_line(old: str, new: str) -> str:
    if new != old:
        print("\r" + new.ljust(len(old)), end="" if new else "\r", file=sys.stderr, flush=True)
    return new


def _log_warnings() -> None:
    for warning in _internal.take_warnings():
        logger.warning("%s", warning)
