"""Toy experiments, forecasts and generated files."""
