"""What a command returns."""

import html
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, repr=False)
class Result:
    """What a command found. It prints as the program's closing text, and in a notebook shows its report.

    Attributes:
        summary: What the program writes to `--summary`.
        gate_failed: Whether `gate=True` was given and not passed, where the program would exit with 1.
        rows: For `online` without an `output`: the rows with their new columns. For `anomaly.label`: the rows to
            label next.
    """

    summary: dict[str, Any] = field(default_factory=dict)
    gate_failed: bool = False
    rows: Any = None
    _text: str = ""
    _page: str | None = None

    def __repr__(self) -> str:
        return self._text.rstrip("\n")

    def _repr_html_(self) -> str:
        if self._page is None:
            return f"<pre>{html.escape(repr(self))}</pre>"
        # A frame keeps the page's styles and script apart from the notebook's.
        style = "width:100%;height:720px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'


class Stored(Result):
    """A result that has a model's file, and so can stand where a keyword takes one."""

    _json: bytes
