"""The channels of a sample that reweighted simulation describes."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from wzfit.analysis.analytic import merged
from wzfit.analysis.drafts import ChannelDraft, ComponentDraft, yield_factor
from wzfit.analysis.experiment import Origin
from wzfit.analysis.sample import Sample
from wzfit.model.dataset import Dataset
from wzfit.simulation.file import read_learned
from wzfit.simulation.learned import Learned
from wzfit.simulation.learning import learn
from wzfit.simulation.spectra import spectra_of
from wzfit.statistics.parameters import PHYSICS

_OF_THE_INTEGRAL = ("accuracy", "fold", "variables")  # common options that mean nothing here


def simulated_channels(
    name: str, sample: Sample, varied: Sequence[str], common: Mapping[str, Any]
) -> tuple[list[ChannelDraft], Origin]:
    """As ``analytic_channels``."""
    options = merged({key: x for key, x in common.items() if key not in _OF_THE_INTEGRAL}, sample.options)
    options["sqrt_s"], selected = sample.sqrt_s, sample.selected
    learned = _learned(sample, varied, options)
    given = {key: x for key, x in ({**options.get("couplings", {})} | options).items() if key in learned.names and x}
    model, nominal = learned.model.changed(**{k: x for k, x in given.items() if k in PHYSICS}), learned.centre | given
    for key, value in nominal.items():
        learned.signal(next(iter(learned.channels))).check(key, value)
    factors = {s.name: yield_factor(s.name, s.uncertainty) for s in sample.simulation if not s.alternative}
    events, drafts = selected and learned.rows(selected), []
    for channel, templates in learned.channels.items():
        components = [
            ComponentDraft(
                source,
                template,
                [nominal[key] for key in template.names],
                own_parameters=factors.get(source, ()),
                factor=source if factors.get(source) else None,
                ranges=template.ranges,
            )
            for source, template in templates.items()
        ]
        data = None
        if selected is not None:
            spectra = spectra_of(selected.categories[channel], selected.sqrt_s)
            data = replace(Dataset(*events[channel]), real_jets=True, spectra=spectra)
        alternatives = {label: list(other.channels[channel].values()) for label, other in learned.alternatives.items()}
        settings = {"summary": "simulated", "learned": dict(learned.description)}
        drafts.append(ChannelDraft(channel, model, components, data, settings, alternatives))
    if selected is None:
        return drafts, Origin(name)
    return drafts, Origin(name, selected.n_read, Counter(learned.skipped(selected)), notes=[f"Cut flow:\n{selected}"])


def _learned(sample: Sample, varied: Sequence[str], options: Mapping[str, Any]) -> Learned:
    """A sample learns once for each question."""
    if not sample.simulation:
        learned = read_learned(sample.learned) if isinstance(sample.learned, str | os.PathLike) else sample.learned
        if set(learned.names) != set(varied):
            raise ValueError(
                f"This sample was learned for {', '.join(learned.names)}, but {', '.join(varied)} vary. Give its "
                "simulation, to learn again."
            )
        if unused := [name for name in options if name not in (*learned.names, *sample.selection, "sqrt_s")]:
            raise ValueError(f"What has been learned cannot follow the option {unused[0]}. Give the simulation too.")
        return learned
    if isinstance(sample.learned, Learned):
        raise ValueError("Give a sample either its simulation or what was learned from it. Both go with a file's name.")
    question = repr((sorted(varied), sorted(options.items())))
    if question not in sample.answers:
        sample.answers[question] = learn(sample.simulation, varied, file=sample.learned, **options)
    return sample.answers[question]
