"""The first histories of `make model`."""

import cache_model
import pytest
from model import play


@pytest.mark.parametrize("seed", range(4))
def test_model(seed):
    assert play(seed)["runs"] > 0


def test_model_of_a_cache():
    assert cache_model.play(seed=0, steps=20)["commands"] > 0
