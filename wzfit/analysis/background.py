"""``Background``: a source of events beside the signal, in a sample without a simulation."""

from __future__ import annotations

import sys
from typing import Any

from wzfit.storage.settings import flag, positive


class Background:
    """Another source of events in a sample.

    Args:
        source: a final state for wzfit's own amplitude, such as "u u~ s s~", or a zfit PDF of a channel's observables.
            It joins each channel that it can: the former those with its leptons, the latter those with its observables.
        name: that of the parameter that multiplies its yield. Backgrounds of one name share it, in all samples.
        scale: multiplies its yield, for example by the number of similar flavours.
        cross_section, n_events: its size after all cuts, in pb or in events, shared equally among its channels. By
            default a final state has its own cross-section, and an extended PDF its own yield.
        uncertainty: the relative error of the yield, which constrains it.
        floating: leaves the yield to the fit.
        channels: the final states of the channels that it joins, if not all that it can.
        options: those of ``Model`` in which a final state differs from the sample.

    >>> Background("u u~ s s~", name="zz", scale=11.5, uncertainty=0.05)
    Background('u u~ s s~', name='zz')
    """

    def __init__(
        self,
        source: Any,
        *,
        name: str | None = None,
        scale: float = 1.0,
        cross_section: float | None = None,
        n_events: float | None = None,
        uncertainty: float | None = None,
        floating: bool = False,
        channels: Any = None,
        **options: Any,
    ) -> None:
        self.is_pdf = is_zfit_pdf(source)
        if not (self.is_pdf or isinstance(source, str)):
            raise TypeError(f"A background is a final state, such as 'u u~ s s~', or a zfit PDF; got {source!r}.")
        self.source, self.name = source, str(name or (source.name if self.is_pdf else source))
        self.scale, self.cross_section = positive("scale", scale), positive("cross_section", cross_section)
        self.n_events, self.uncertainty = positive("n_events", n_events), positive("uncertainty", uncertainty)
        self.floating, self.channels, self.options = flag("floating", floating), channels, options
        if cross_section and n_events:
            raise ValueError(f"Give the background {self.name!r} a cross_section or n_events, not both.")
        if floating and uncertainty:
            raise ValueError(f"The yield of {self.name!r} is either floating or has an uncertainty. Give one of them.")
        if self.is_pdf and not (cross_section or n_events or source.is_extended):
            raise ValueError(f"Say how large the background {self.name!r} is: give n_events or a cross_section.")
        if self.is_pdf and options:
            raise ValueError(
                f"The background {self.name!r} is a zfit PDF, which takes no option {next(iter(options))!r}."
            )

    def __repr__(self) -> str:
        return f"Background({self.source.name if self.is_pdf else self.source!r}, name={self.name!r})"


def is_zfit_pdf(source: object) -> bool:
    """zfit takes seconds to import, and nobody can hold one of its PDFs without having imported it."""
    return "zfit" in sys.modules and isinstance(source, sys.modules["zfit"].interface.ZfitPDF)
