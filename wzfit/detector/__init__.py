"""Transfer functions: how what is measured scatters about what is true."""

from wzfit.detector.detector import PRESETS, Detector
from wzfit.detector.fitting import fit_response
from wzfit.detector.responses import Custom, Gaussian, Mixture, Radiative, StudentT

__all__ = ["PRESETS", "Custom", "Detector", "Gaussian", "Mixture", "Radiative", "StudentT", "fit_response"]
