"""What wzfit's PDFs mend in zfit's base class. Every private name of zfit that wzfit uses is here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
import zfit


class BasePDF(zfit.pdf.BasePDF):
    def create_sampler(self, n: Any = None, limits: Any = None, *, params: Any = None, **options: Any) -> Any:
        """zfit's own ignores ``params``."""
        with self._check_set_input_params(params=params):
            return super().create_sampler(n, limits, **options)

    def log_normalization(self, norm: Any = None, *, options: Any = None, params: Any = None) -> tf.Tensor:
        """zfit's own returns the normalisation, not its logarithm."""
        return tf.math.log(self.normalization(norm, options=options, params=params))

    def _extend(self, expected: Callable[[Mapping[str, Any]], tf.Tensor], **factors: Any) -> None:
        """With a yield that depends on this PDF's own parameters, and on ``factors``."""
        params = {**self.params, **{name: zfit.param.convert_to_parameter(x) for name, x in factors.items()}}
        name = f"{self.name}_yield_{id(self):x}"
        self._set_yield(zfit.ComposedParameter(name, expected, params=params, unpack_params=False))
