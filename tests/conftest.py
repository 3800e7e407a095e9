import os

import pytest

from tests.project import Project

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
