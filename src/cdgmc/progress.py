"""Progress on stderr: a bar on a terminal or in a notebook, and a few plain lines elsewhere."""

import sys
import time
from collections.abc import Mapping
from typing import Self

from tqdm.auto import tqdm

_PARTS = 5  # a line follows the first unit of work, and each of this many equal parts


class Progress:
    """Counts units of work. If `show` is None, it is silent where there can be no bar."""

    def __init__(self, total: int, done: int, unit: str, show: bool | None) -> None:
        hidden = None if show is None or show else True  # with None, tqdm looks for a terminal
        self._bar = tqdm(total=total, initial=done, unit=unit, disable=hidden)
        self._writes_lines = show and self._bar.disable
        self._total, self._done, self._unit = total, done, unit
        self._started = time.monotonic()
        self._figures = ""
        self._done_at_last_line: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._bar.close()
        if failure is None:
            self._write_line()

    def advance(self) -> None:
        self._bar.update()
        self._done += 1
        last = self._done_at_last_line
        is_due = last is None or self._done * _PARTS // self._total > last * _PARTS // self._total
        if is_due and self._done < self._total:  # the last line waits for the last figures
            self._write_line()

    def set_figures(self, figures: Mapping[str, float]) -> None:
        """Show these beside the count from now on."""
        self._figures = ", ".join(f"{name}={tqdm.format_num(n)}" for name, n in figures.items())
        self._bar.set_postfix_str(self._figures, refresh=False)

    def say(self, message: str) -> None:
        """Write a line without tearing the bar."""
        self._bar.write(message, sys.stderr)

    def _write_line(self) -> None:
        self._done_at_last_line = self._done
        if self._writes_lines:
            elapsed = tqdm.format_interval(time.monotonic() - self._started)
            count = f"{self._done:,} of {self._total:,} {self._unit}s in {elapsed}"
            print(f"{count}, {self._figures}" if self._figures else count, file=sys.stderr)
