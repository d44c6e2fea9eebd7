"""Runs each doctest case, so that one command gives one count."""

import re

import pytest
from harness import BUILD, run

UNIT_TESTS = BUILD / "tests" / "unit-tests"
CASES = run(UNIT_TESTS, "--list-test-cases").stdout.splitlines()


@pytest.mark.parametrize("name", [line for line in CASES if not line.startswith(("[doctest]", "==="))])
def test_case(name):
    out = run(UNIT_TESTS, "--test-case=" + name.replace(",", "?")).stdout
    assert re.search(r"assertions: +[1-9]", out), out
