"""NAVSIM without its devkit: splits, logs, nuPlan maps and submissions."""
