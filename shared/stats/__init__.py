"""Metrics, confidence intervals, threshold tuning and the soft vote."""
