"""The first histories of `make model`."""

import pytest
from model import play


@pytest.mark.parametrize("seed", range(4))
def test_model(seed):
    assert play(seed)["runs"] > 0
