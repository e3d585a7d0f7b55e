"""An analysis: samples, the parameters that float, and what is known of the others."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from wzfit.analysis.analytic import merged
from wzfit.analysis.assembly import assemble
from wzfit.analysis.experiment import Experiment
from wzfit.analysis.sample import Sample, check_distinct, check_distinct_selections, checked
from wzfit.statistics.parameters import names_of

if TYPE_CHECKING:
    from wzfit.zfit_bridge.export import ZfitAnalysis

MOST_SAMPLES = 200
_OF_A_SAMPLE = ("luminosity", "efficiency", "backgrounds", "simulation", "learned", "uncalibrated")


class Analysis:
    """What ``fit``, ``toys`` and ``forecast`` work on. Nothing is integrated before one of them runs.

    Args:
        samples: any number of ``Sample``, or of what a ``Sample`` takes as its source.
        floating: the parameters to measure.
        uncertainties: Gaussian errors by name. Each makes a nuisance parameter that is common to all samples, and is
            profiled: an option such as ``sqrt_s`` (in GeV), or ``luminosity`` or ``efficiency`` (relative). For a
            parameter that floats it is a constraint, which counts in its statistical error.
        options: those of ``Model``, for each sample that does not have its own.

    >>> samples = [Sample(sqrt_s=e, final_state="mu- vm~ j j", luminosity=500) for e in (189, 207)]
    >>> Analysis(samples, uncertainties={"sqrt_s": 0.02})
    Analysis(samples=['189 GeV', '207 GeV'], floating=['m_w'], uncertainties={'sqrt_s': 0.02})
    """

    def __init__(
        self,
        samples: Any,
        floating: str | Sequence[str] = "m_w",
        *,
        uncertainties: Mapping[str, float] | None = None,
        **options: Any,
    ) -> None:
        given = list(samples) if isinstance(samples, list | tuple) else [samples]
        if not 1 <= len(given) <= MOST_SAMPLES:
            raise ValueError(f"An analysis has 1 to {MOST_SAMPLES} samples, not {len(given)}.")
        own = {name: options.pop(name) for name in _OF_A_SAMPLE if name in options}
        if own and any(isinstance(sample, Sample) for sample in given):
            raise ValueError(f"{next(iter(own))} belongs to a sample. Give it to each Sample.")
        self.samples = _named([one if isinstance(one, Sample) else Sample(one, **own) for one in given])
        self.floating, self.uncertainties, self.options = names_of(floating), checked(uncertainties), options
        check_distinct({repr(name): sample.events for name, sample in self.samples.items() if sample.events})
        check_distinct_selections({repr(n): s.selected for n, s in self.samples.items() if s.selected is not None})
        self._toy: Experiment | None = None  # the events and constraints of ``generated``

    @classmethod
    def of(
        cls, given: Any, floating: Any, uncertainties: Mapping[str, float] | None = None, **options: Any
    ) -> Analysis:
        """An analysis with these changes, or a new one of events, samples or models."""
        if not isinstance(given, Analysis):
            return cls(given, "m_w" if floating is None else floating, uncertainties=uncertainties, **options)
        if floating is None and not uncertainties and not options:
            return given
        return given.changed(floating=floating, uncertainties=given.uncertainties | checked(uncertainties), **options)

    def changed(
        self, floating: Any = None, uncertainties: Mapping[str, float] | None = None, **options: Any
    ) -> Analysis:
        """A copy in which other parameters float, or with other ``uncertainties``, or other options in every sample."""
        samples = [copy.copy(sample) for sample in self.samples.values()]
        for sample in samples:
            sample.uncalibrated = options.get("uncalibrated", sample.uncalibrated)
            sample.options = merged(sample.options, {k: v for k, v in options.items() if k != "uncalibrated"})
        uncertainties = self.uncertainties if uncertainties is None else uncertainties
        changed = Analysis(
            samples, self.floating if floating is None else floating, uncertainties=uncertainties, **self.options
        )
        changed._toy = self._toy
        return changed

    @cached_property
    def experiment(self) -> Experiment:
        experiment = assemble(self.samples, self.floating, self.uncertainties, self.options)
        return experiment if self._toy is None else experiment.with_data_of(self._toy)

    def generated(self, seed: int) -> Analysis:
        """The same analysis of one toy experiment: the first that ``toys`` would make with this seed."""
        random, toy = np.random.default_rng([seed, 0]), self.changed()
        toy._toy = self.experiment.with_toy(self.experiment.draw(random), random)
        return toy

    def to_zfit(self) -> ZfitAnalysis:
        """Its ``loss``, with the ``models``, ``data``, ``constraints`` and ``parameters`` that this is made of."""
        from wzfit.zfit_bridge.export import to_zfit  # zfit takes seconds to import, and most fits do without

        return to_zfit(self.experiment.likelihood(every_table=True))

    def __repr__(self) -> str:
        return f"Analysis(samples={list(self.samples)}, floating={self.floating}, uncertainties={self.uncertainties})"


def _named(samples: Sequence[Sample]) -> dict[str, Sample]:
    """Samples that would share a default name are numbered."""
    wanted = [str(sample.name or f"{sample.sqrt_s:g} GeV") for sample in samples]
    counts, seen, named = Counter(wanted), Counter[str](), {}
    for name, sample in zip(wanted, samples, strict=True):
        seen[name] += 1
        if counts[name] > 1 and sample.name:
            raise ValueError(f"Two samples are named {name!r}. Give each its own name.")
        named[f"{name} ({seen[name]})" if counts[name] > 1 else name] = sample
    return named
