"""Inputs, couplings, amplitudes, beams and phase space, as pure functions."""
