"""Densities taken from simulated events. docs/simulation.md is the manual, and pipeline.py the place to start."""
