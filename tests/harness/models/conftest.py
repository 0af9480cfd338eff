import pytest

from tests.server import KEY, Server


@pytest.fixture
def server(llama, monkeypatch):
    pytest.importorskip("openai")
    made = Server(llama, top=400)
    monkeypatch.setenv("OPENAI_BASE_URL", made.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    yield made
    made.stop()


@pytest.fixture
def offline_ndif(monkeypatch):
    """nnsight's own rehearsal of a remote job: it is serialised, and run with none of our code at hand."""
    pytest.importorskip("nnsight")
    monkeypatch.setattr("liegauntlet.harness.models.engines.nnsight.NdifModel.remote", "local")
    monkeypatch.setattr("liegauntlet.harness.models.opening._ON_NDIF", {"device": "cpu", "batch_tokens": 300})
