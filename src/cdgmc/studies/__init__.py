"""Experiments over many fits: studies and privacy audits."""

from cdgmc.extras import needs_extra

with needs_extra("eval"):
    from cdgmc.studies.auditing import audit
    from cdgmc.studies.study import run_study

__all__ = ["audit", "run_study"]
