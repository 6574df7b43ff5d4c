"""Text files in an encoding other than UTF-8."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from cdgmc.errors import CdgmcError, DataError

ENCODING_ADVICE = "name its encoding with --encoding, such as cp1252, or save it as UTF-8"


def codec_of(encoding: str | None) -> str:
    """Python's own name for a text encoding."""
    name = "utf-8" if encoding is None else encoding
    try:
        "a".encode(name)  # which also refuses codecs that are not for text, such as hex
    except (LookupError, TypeError, ValueError):
        raise CdgmcError(
            f"{encoding!r} is not an encoding; --encoding takes names such as cp1252 and utf-16"
        ) from None
    return codecs.lookup(name).name


@contextmanager
def as_utf8(stream: Any, codec: str, path: Path) -> Iterator[Any]:
    try:
        with closing(pa.transcoding_input_stream(stream, codec, "utf-8")) as transcoded:
            yield transcoded
    except UnicodeError:
        raise DataError(f"{path} is not {codec} text; pass another --encoding") from None


def from_utf8(write: Callable[[Any], object], codec: str) -> Callable[[Any], object]:
    """Like `write`, for whole lines of UTF-8."""
    encoder = codecs.getincrementalencoder(codec)()

    def write_encoded(lines: Any) -> None:
        try:
            write(encoder.encode(str(lines, "utf-8")))
        except UnicodeEncodeError:
            raise DataError(
                f"a new cell has a character that {codec} lacks; save the table as UTF-8"
            ) from None

    return write if codec == "utf-8" else write_encoded
