"""From keywords to the program's flags."""

import datetime
import difflib
import functools
import json
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import _internal
from ._errors import InputError
from ._frames import frame_of
from ._result import Stored

# Their names are the user's own, and may hold a `=`.
FREELY_NAMED = {"group", "class_probability", "rule"}
TAKE_MODELS = {"model", "against"}
TAKE_ROWS = {"source", "labels"}
WRITE_A_MODEL = {
    "fit",
    "conformal",
    "decide",
    "anomaly threshold",
    "anomaly context",
    "anomaly label",
    "anomaly rank",
    "match",
}


@functools.cache
def keywords_of(command: str) -> dict[str, _internal.Keyword]:
    return {keyword.name: keyword for keyword in _internal.keywords_of(command)}


def check_known(command: str, names: Iterable[str]) -> None:
    known = keywords_of(command)
    for name in names:
        if name not in known:
            hint = "".join(f"; did you mean `{near}`?" for near in difflib.get_close_matches(name, known, 1))
            raise InputError(f"`{command}` has no keyword `{name}`{hint}")


def _is_list(value: object) -> bool:
    is_single = isinstance(value, str | bytes | Mapping) or frame_of(value) is not None
    return isinstance(value, Iterable) and not is_single


class Arguments:
    """A command line. Models and frames among its values are written to files in `folder`."""

    def __init__(self, command: str, keywords: Mapping[str, Any], folder: str) -> None:
        check_known(command, keywords)
        self._command, self._folder, self._files = command, folder, 0
        self._values = [
            (name, text)
            for name, value in keywords.items()
            if value is not None
            for text in self._texts(keywords_of(command)[name], value)
        ]

    def line(self) -> list[str]:
        flags = ("--" + name.replace("_", "-") + ("" if text is None else f"={text}") for name, text in self._values)
        return [*self._command.split(), *flags]

    def texts(self) -> Iterator[str]:
        """All that may name a column, in the keywords and in the models that they name."""
        for name, text in self._values:
            if name not in TAKE_MODELS:
                yield text or ""
            elif text and not (name == "model" and self._command in WRITE_A_MODEL):
                yield from _texts_of_model(text)

    def _texts(self, keyword: _internal.Keyword, value: Any) -> list[str | None]:
        name = keyword.name
        if keyword.is_switch:
            if _is_list(value) or value not in (True, False):
                raise InputError(f"`{name}` takes True or False, not {value!r:.60}")
            return [None] if value else []
        if isinstance(value, Mapping):
            sign = "\0" if name in FREELY_NAMED else "="
            if name == "source":
                pairs = [(key, one) for key, own in value.items() for one in (own if _is_list(own) else [own])]
            else:
                pairs = list(value.items())
            return [f"{key}{sign}{self._text(name, own)}" for key, own in pairs]
        if keyword.is_repeatable and _is_list(value):
            return [self._text(name, one) for one in value]
        if _is_list(value) and name != "range":
            raise InputError(f"`{name}` takes one value, such as a column's name, not a {type(value).__name__}")
        text = self._text(name, value)
        return list(text.split(",")) if keyword.has_commas else [text]

    def _text(self, name: str, value: Any) -> str:
        if isinstance(value, str | os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, numbers.Number | datetime.date):
            return str(value)
        if isinstance(value, Stored) and name in TAKE_MODELS:
            if name == "model" and self._command in WRITE_A_MODEL:
                raise InputError("`model` is where to write the new model: a path or a URL")
            _internal.write(path := self._new_file(name, "json"), value._json)
            return path
        if name in TAKE_ROWS and (frame := frame_of(value)) is not None:
            frame.read(lambda _: True).write(path := self._new_file(name, "arrow"))
            return path
        if _is_list(value) and name in ("range", "edges"):
            return ",".join(self._text(name, one) for one in value)
        raise InputError(f"`{name}` cannot take a {type(value).__name__}")

    def _new_file(self, name: str, ending: str) -> str:
        self._files += 1
        return os.path.join(self._folder, f"{name}-{self._files}.{ending}")


def _texts_of_model(url: str) -> Iterator[str]:
    def within(value: object) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            yield from (text for item in value for text in within(item))
        elif isinstance(value, dict):
            yield from within(
                [
                    own
                    for key, own in value.items()
                    if key not in ("values", "rounds", "steps", "components", "centres", "method", "kind")
                ]
            )

    try:
        yield from within(json.loads(_internal.read(url)))
    except ValueError:
        # The job says what is wrong with it, unless it may be missing.
        return
