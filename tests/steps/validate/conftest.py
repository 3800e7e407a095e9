import pytest

from tests.steps.validate.toys import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr("steps.validate.running.recordings._MAX_TIMINGS", 5)
    return Bench(tmp_path)
