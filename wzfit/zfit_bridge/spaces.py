"""zfit spaces of the variable sets, under wzfit's names or the user's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import zfit

from wzfit import variables as variable_sets
from wzfit.effects.beams import Beams
from wzfit.variables.acceptance import box_of
from wzfit.variables.base import VariableSet

CHANNEL = "channel"  # the observable that numbers the final states of a PDF that has several


def space(
    name: str, sqrt_s: float, *, observables: Mapping[str, str] | None = None, **cuts: tuple[float, float]
) -> zfit.Space:
    """The observables of a variable set over their whole range, or as narrowed by ``cuts``.

    Args:
        name: "1a", "1b", "2", "3" or "angles".
        sqrt_s: the collision energy in GeV, which limits the energies.
        observables: your own names for some of wzfit's. Give the PDF the same.
        cuts: (lower, upper) by wzfit's name. A name without its number cuts all of its kind.

    >>> space("1a", 190.0, cos_j=(-0.98, 0.98), observables={"E_l": "lep_e"}).obs[:3]
    ('lep_e', 'cos_l', 'phi_l')
    """
    whole = variable_sets.by_name(name).limits(Beams(sqrt_s).sqrt_s)
    Naming.check(observables or {}, list(whole))
    limits = zip(whole, box_of(whole, cuts), strict=True)
    return space_of({(observables or {}).get(ours, ours): cut for ours, cut in limits})


def space_of(limits: Mapping[str, tuple[float, float]]) -> zfit.Space:
    first, *others = (zfit.Space(name, *cut) for name, cut in limits.items())
    return zfit.dimension.combine_spaces(first, *others) if others else first


def limits_of(region: zfit.Space) -> dict[str, tuple[float, float]]:
    lower, upper = np.reshape(region.v1.limits, (2, -1)).tolist()
    return dict(zip(region.obs, zip(lower, upper, strict=True), strict=True))


@dataclass(frozen=True)
class Naming:
    """What a space calls the observables of its variable set, in that set's order, and the channel's number."""

    variables: VariableSet
    columns: tuple[str, ...]
    channel: str

    @classmethod
    def of(cls, region: zfit.Space, observables: Mapping[str, str] | None) -> Naming:
        if not (isinstance(region, zfit.interface.ZfitSpace) and region.has_limits):
            raise TypeError("obs must be a zfit.Space with limits, such as wzfit.space('1a', sqrt_s=190.0).")
        theirs = dict(observables or {})
        ours = {own: name for name, own in theirs.items()}
        names = [ours.get(name, name) for name in region.obs]
        variables = variable_sets.by_observables(name for name in names if name != CHANNEL)
        cls.check(theirs, list(variables.observables))
        return cls(variables, tuple(theirs.get(n, n) for n in variables.observables), theirs.get(CHANNEL, CHANNEL))

    @staticmethod
    def check(observables: Mapping[str, str], known: list[str]) -> None:
        if unknown := [name for name in observables if name not in (*known, CHANNEL)]:
            raise ValueError(f"Cannot rename {unknown[0]!r}: the keys of observables are among {', '.join(known)}.")

    def ours(self, name: str) -> str:
        return self.variables.observables[self.columns.index(name)]

    def cuts(self, sqrt_s: float, *regions: zfit.Space) -> dict[str, tuple[float, float]]:
        """Where the smallest box around the regions is narrower than the whole range."""
        whole, limits = self.variables.limits(sqrt_s), [limits_of(region) for region in regions]
        hull = {
            self.ours(name): (min(found[name][0] for found in limits), max(found[name][1] for found in limits))
            for name in self.columns
        }
        return {name: cut for name, cut in hull.items() if cut != whole[name]}
