import os
from functools import partial

import pytest

import cdgmc
from cdgmc.studies.runner import Task, run_tasks


def test_a_fault_is_recorded_without_the_cell(tmp_path):
    [result] = run_tasks([Task({}, partial(float, "Ada Byron"))], tmp_path, 1, None)
    assert "a fault in cdgmc" in result["error"] and "ValueError" in result["error"]
    assert "Ada" not in result["error"]


def test_an_interrupt_that_numba_wrapped_is_no_failed_fit(tmp_path):
    def interrupted():
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt as interrupt:
            raise SystemError from interrupt

    with pytest.raises(KeyboardInterrupt):
        run_tasks([Task({}, interrupted)], tmp_path, 1, None)
    assert not list((tmp_path / "cells").iterdir())


def test_a_worker_that_dies_is_a_clear_error(tmp_path):
    with pytest.raises(cdgmc.CdgmcError, match="worker process died"):
        run_tasks([Task({}, partial(os._exit, 9))], tmp_path, 2, None)
