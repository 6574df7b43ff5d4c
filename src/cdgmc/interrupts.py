"""Stop when asked to, and leave no file or process behind."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

_STOP_SIGNALS = [kind for kind in signal.Signals if kind.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_SECONDS_BEFORE_REPEAT = 0.1


def is_interrupt(error: BaseException | None) -> bool:
    """Also if it was wrapped in another exception, as Numba does with SystemError."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


class StopSignals:
    """Turns Ctrl-C, SIGTERM and SIGHUP into KeyboardInterrupt, so that `finally` blocks run.

    It takes over the process's handlers for good.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        # One that is ignored stays so: that is how `nohup` works.
        self._handled = [n for n in _STOP_SIGNALS if signal.getsignal(n) != signal.SIG_IGN]

    def run(self, command: Callable[[], int]) -> int:
        """The command's exit status, or 128 plus the signal that stopped it."""
        try:
            try:
                sys.unraisablehook = self._report_unraisable
                for number in self._handled:
                    signal.signal(number, self._interrupt)
                status = command()
            finally:
                for number in self._handled:
                    signal.signal(number, signal.SIG_DFL)
        except KeyboardInterrupt:
            status = 128 + signal.SIGINT
        return status if self.received is None else 128 + self.received

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self.received = self.received or number
        # The exception is lost if it lands in a destructor or in a library that catches it.
        repeat = threading.Timer(_SECONDS_BEFORE_REPEAT, _thread.interrupt_main, [number])
        repeat.daemon = True
        repeat.start()
        is_cleaning_up = is_interrupt(sys.exception())
        # Numba's machine code calls this module for its results, and may crash if that raises.
        is_in_machine_code = frame and frame.f_globals.get("__name__") == "numba.core.serialize"
        if not (is_cleaning_up or is_in_machine_code):
            raise KeyboardInterrupt

    def _report_unraisable(self, unraisable: Any) -> None:
        if self.received is None:
            sys.__unraisablehook__(unraisable)


def end_with_parent(lifeline: Any) -> None:
    """In a worker: exit as soon as the pipe closes whose other end only the parent holds."""

    def watch() -> None:
        with suppress(EOFError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends it
    threading.Thread(target=watch, daemon=True).start()
