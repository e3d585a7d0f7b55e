"""Fits, scans, toy studies, forecasts, calibration and plots."""
