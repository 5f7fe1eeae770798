import pytest
from helpers import run


@pytest.mark.slow
def test_the_device_check_passes_every_model_without_data_or_java(no_java):
    lines = run("benchmarks/device.py", "--device", "cpu", "--small").stdout.splitlines()
    assert [line.split(" | ")[1] for line in lines[3:]] == ["passed"] * 12
