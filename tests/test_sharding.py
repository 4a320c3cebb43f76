"""Training on several devices equals training on one. Devices are fixed at JAX's start."""

import pytest
from helpers import ROOT, finish, start_python


@pytest.mark.slow
def test_sharded_training_equals_one_device():
    output = finish(start_python(ROOT / "tests" / "sharded_training.py", devices=4))
    assert "all layouts agree" in output
