"""The first rounds of `make campaign`: one for each fault but the stalls, which take long."""

import pytest
from campaign import FAULTS, STALLS, play


@pytest.mark.parametrize("seed", [seed for seed, name in enumerate(FAULTS) if name not in STALLS])
def test_campaign(seed, tmp_path):
    play(seed, tmp_path)
