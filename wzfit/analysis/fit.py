"""The one-call fit of everything in a file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from wzfit.analyser import dataset
from wzfit.analyser.model import Model
from wzfit.analysis.channels import electron_notes, models_for
from wzfit.analysis.goodness import goodness_of_fit
from wzfit.analysis.likelihood import Estimate, Likelihood, Term
from wzfit.analysis.result import ChannelResult, FitResult, Fitted
from wzfit.events import Events


def fit(events: Events, floating: str | Sequence[str] = "m_w", *, goodness: bool = True, **options: Any) -> FitResult:
    """Fit all channels of ``events`` at once, each in its usual variable set. ``options`` are those of ``Model``.

    The value of a floating parameter is its start. Electrons are kept 10° from the beams unless ``max_cos_electron``
    is given. With ``final_state``, that channel alone is fitted.
    """
    floating = names_of(floating)
    models = models_for(events, **options)
    models, terms, skipped = terms_of(events, models, floating)
    likelihood = Likelihood(terms)
    best = likelihood.minimise(models[0].values(likelihood.names))
    parameters = _fitted(likelihood, best)
    channels = []
    for model, term in zip(models, terms, strict=True):
        alone = Likelihood([term])
        own = alone.minimise(best.values) if len(terms) > 1 else best
        fitted_model = model.changed(**{name: fitted.value for name, fitted in parameters.items()})
        channels.append(ChannelResult(fitted_model, len(term.rows), own.status, _fitted(alone, own)))
    quality = goodness_of_fit(terms, best.values) if goodness else None
    notes = [*events.notes, *electron_notes(models)]
    return FitResult(parameters, channels, events.n_read, skipped, quality, {}, events.header, notes, likelihood, best)


def names_of(floating: str | Sequence[str]) -> list[str]:
    names = floating.replace(",", " ").split() if isinstance(floating, str) else list(floating)
    if not names:
        raise ValueError("Name at least one parameter to float, such as m_w.")
    return names


def terms_of(
    events: Events, models: Sequence[Model], floating: Sequence[str]
) -> tuple[list[Model], list[Term], dict[str, int]]:
    """The models that have events, their terms, and the count of all other events by reason."""
    densities = [model.density(floating) for model in models]
    start = models[0].values(densities[0].expansion.names)
    with ThreadPoolExecutor(1) as background:  # so that the two sets of kernels compile side by side
        rates = [background.submit(density.cross_section, start) for density in densities]
        try:
            datasets = [dataset.select(density, start, events) for density in densities]
        except BaseException:
            background.shutdown(cancel_futures=True)
            raise
    for rate in rates:
        rate.result()
    skipped: Counter[str] = Counter()
    for selected in datasets:
        skipped.update(
            {r: n for r, n in selected.skipped.items() if r not in events.skipped and r != dataset.OTHER_CHANNEL}
        )
    skipped["a final state that is not fitted"] = len(events) - sum(map(len, datasets)) - skipped.total()
    skipped.update(events.skipped)
    used = [i for i, selected in enumerate(datasets) if len(selected)]
    if not used:
        raise ValueError(f"None of the {events.n_read} events is left to fit: {dict(+skipped)}.")
    return (
        [models[i] for i in used],
        [Term(densities[i], datasets[i].rows, datasets[i].weights) for i in used],
        dict(+skipped),
    )


def _fitted(likelihood: Likelihood, estimate: Estimate) -> dict[str, Fitted]:
    columns = np.array([estimate.values, estimate.errors, likelihood.numerical_errors(estimate)]).T.tolist()
    return {name: Fitted(*numbers) for name, numbers in zip(likelihood.names, columns, strict=True)}
