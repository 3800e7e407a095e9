import pytest

from steps.sources.fetch import http
from tests.steps.load.support import ERNIE, digest_of, loaded


@pytest.fixture(scope="session")
def ernie_digest(tmp_path_factory):
    """What every way of delivering the ERNIE fixture must come to."""
    return digest_of(loaded(tmp_path_factory.mktemp("ernie"), ERNIE))


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(http, "PAUSES", (0,) * len(http.PAUSES))
