"""Minima, profiles, coverage and tests of fit. Nothing here knows any physics."""
