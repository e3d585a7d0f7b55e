"""Samples, the likelihood of a whole analysis, and its results."""
