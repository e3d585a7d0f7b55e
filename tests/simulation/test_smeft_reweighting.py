"""A simulation's weights for dimension-six coefficients, which tell the W's decays apart."""

from pathlib import Path

import numpy as np
import pytest

import wzfit
from wzfit.events.reading import Reading
from wzfit.selection import pieces_of
from wzfit.simulation.matrix_element import in_collision_frame
from wzfit.simulation.reweighting import EventWeights, Physics
from wzfit.simulation.series import Series

TRUTH = {"m_w": 80.358}
COUPLINGS = {"C_HWB": 0.5, "C_Hq3": 0.4, "dw_mu": 0.03}


@pytest.fixture(scope="module")
def truth():
    path = Path(__file__).parents[1] / "data" / "detector" / "ww_240.root"
    return pieces_of(path, Reading(sqrt_s=240, max_events=400))[0].read().truth


@pytest.mark.parametrize("order", ["quadratic", "linear"])
def test_weights_follow_each_flavours_amplitude_and_the_width(truth, order):
    physics, names = Physics.of(TRUTH, 240.0, {"tree_level": True, "coupling_order": order}), ("m_w", *COUPLINGS)
    weights = EventWeights(physics, Series(names, physics.centre(names)), truth, np.ones(len(truth.ids)))
    found = weights.weights(m_w=80.7, **COUPLINGS)
    for state in (11, -12, 2, -1), (3, -4, 14, -13), (1, -2, 4, -3):
        rows = (truth.ids == state).all(axis=1)
        p = in_collision_frame(truth.momenta[rows])
        p = np.concatenate([p[..., :1].sum(axis=1, keepdims=True) / 2 * [[1, 0, 0, 1], [1, 0, 0, -1]], p], axis=1)
        new = wzfit.squared_amplitude(state, p, m_w=80.7, couplings=COUPLINGS, coupling_order=order, diagrams="CC03")
        assert rows.any()
        assert found[rows] == pytest.approx(new / wzfit.squared_amplitude(state, p, **TRUTH, diagrams="CC03"), rel=2e-3)


def test_a_sample_generated_with_other_decays_is_refused():
    with pytest.raises(ValueError, match="generated with C_Hq3 = 1"):
        Physics.of(TRUTH | {"C_Hq3": 1.0}, 240.0, {})
