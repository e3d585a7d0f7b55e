"""Offsets that hide the measured values. They depend on a phrase and on the parameter's name, and on nothing else."""

from __future__ import annotations

import hashlib
import hmac
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

from wzfit.physics.parameters import PHYSICS

# These are the largest offsets. Changing one would make blinded results of two releases incomparable.
_LARGEST = {"m_w": 0.25, "gamma_w": 0.25, "cWWW": 30.0, "cW": 30.0, "cB": 100.0}
_LARGEST_WARSAW, _LARGEST_OTHER = 2.0, 0.1
_LEAST_SHARE = 0.1  # No offset is smaller than this share of the largest.


@dataclass(frozen=True)
class Blinding:
    """It holds a key that was made from the phrase, and not the phrase."""

    key: bytes = field(repr=False)

    @classmethod
    def of(cls, phrase: str | Blinding) -> Blinding:
        if isinstance(phrase, Blinding):
            return phrase
        if not isinstance(phrase, str) or not phrase.strip():
            raise ValueError("blind is a phrase of your choice, in quotes, and not an empty one.")
        # scrypt is slow on purpose, so that trying phrases against a result's tag is slow too.
        return cls(hashlib.scrypt(unicodedata.normalize("NFC", phrase).encode(), salt=b"wzfit", n=2**14, r=8, p=1))

    @property
    def tag(self) -> str:
        """Results with one tag have the same offsets. The offsets do not follow from it."""
        return self._digest("tag").hex()[:12]

    def offsets(self, floating: Iterable[str]) -> dict[str, float]:
        """What is added to each of the physics parameters among these."""
        return {name: self._offset(name) for name in floating if name in PHYSICS}

    def _offset(self, name: str) -> float:
        digest = self._digest(f"offset of {name}")
        share = _LEAST_SHARE + (1 - _LEAST_SHARE) * int.from_bytes(digest[:8]) / 2**64
        largest = _LARGEST.get(name, _LARGEST_WARSAW if name.startswith("C_") else _LARGEST_OTHER)
        return share * largest if digest[8] % 2 else -share * largest

    def _digest(self, purpose: str) -> bytes:
        return hmac.digest(self.key, purpose.encode(), "sha256")
