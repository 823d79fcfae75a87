"""Recorded drives: NAVSIM logs, nuPlan maps and bags."""
