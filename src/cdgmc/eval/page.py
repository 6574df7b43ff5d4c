"""HTML pages and their pictures. Users' text is escaped, and nothing is loaded from elsewhere."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from cdgmc.files import StrPath, replacing
from cdgmc.grammar.source import printable

REAL, SYNTHETIC, FORBIDDEN = "#5b6770", "#1f77d0", "#f6c9c4"
_STYLE: Any = {
    "svg.fonttype": "none",  # the browser then finds a font for any script
    "svg.hashsalt": "cdgmc",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield


def svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def shortened(text: str, length: int = 22) -> str:
    text = printable(text)
    return text if len(text) <= length else text[: length - 1] + "…"


def write_page(path: StrPath, template: str, **content: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("cdgmc.eval"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["as"] = lambda value, form: "n/a" if value is None else format(value, form)
    pages.filters["url"] = lambda data: (
        f"data:image/svg+xml;base64,{base64.b64encode(data).decode()}"
    )
    text = pages.get_template(template).render(content)
    with replacing(path) as partial:
        partial.write_text(text, "utf-8", "backslashreplace")
