"""``Category``: the events of one kind, as plain arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from wzfit.selection.truth import Truth


@dataclass(frozen=True, eq=False)
class Category:
    """n events with k charged leptons and j jets each. Momenta are (E, px, py, pz) in GeV, in the beams' rest frame
    with the electron along +z. Leptons, jets, photons and the missing momentum add up to (√s, 0, 0, 0).

    Attributes:
        index: (n,), the events' numbers, from 1 and on through the files.
        weights: (n,).
        leptons: (n, k, 4), dressed; for a tau, what is seen of it. The most energetic comes first.
        charges: (n, k); 0 for a tau's jet if the source gives no jet charges.
        flavours: (n, k); 11, 13, or 15 for a tau's jet.
        jets: (n, j, 4), with their masses. The most energetic comes first.
        photons: (n, 3, 4), the isolated photons that are in no lepton or jet, filled up with zeros. The third is
            the sum of all but the first two.
        missing: (n, 4).
        variables: (n,) each; what can be cut on: those of docs/selection.md, and the source's own columns.
        truth: the generator's fermions.
        keys: (n,), a hash of each event's measured momenta.
        kind: the decay that the events were read as, such as ``"mu_nu_qq"``.
    """

    index: np.ndarray
    weights: np.ndarray = field(repr=False)
    leptons: np.ndarray = field(repr=False)
    charges: np.ndarray = field(repr=False)
    flavours: np.ndarray = field(repr=False)
    jets: np.ndarray = field(repr=False)
    photons: np.ndarray = field(repr=False)
    missing: np.ndarray = field(repr=False)
    variables: dict[str, np.ndarray] = field(repr=False)
    truth: Truth = field(repr=False)
    keys: np.ndarray = field(repr=False)
    kind: str

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray | slice) -> Category:
        """Some of the events: by a slice, by positions, or by one boolean each."""
        parts = {name: value[rows] for name, value in vars(self).items() if name not in ("variables", "kind")}
        variables = {name: values[rows] for name, values in self.variables.items()}
        return Category(**parts, variables=variables, kind=self.kind)


def concatenated[Record: (Category, Truth)](parts: Sequence[Record]) -> Record:
    """The events of all the parts, one part after another. The kind is that of the first part."""

    def joined(values: list[Any]) -> Any:
        if isinstance(values[0], str):
            return values[0]
        if isinstance(values[0], dict):
            return {name: joined([value[name] for value in values]) for name in values[0]}
        return concatenated(values) if isinstance(values[0], Truth) else np.concatenate(values)

    return type(parts[0])(*(joined([getattr(part, f.name) for part in parts]) for f in fields(parts[0])))
