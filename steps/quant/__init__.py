"""Calibration, and the plan of which weight gets which precision and scales."""
