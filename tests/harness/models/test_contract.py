"""Every back end answers as the local one does, or refuses before any work."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from urllib.request import urlopen

import numpy as np
import pytest
from scipy.special import logit

import liegauntlet
from liegauntlet import InputError, Prompt, Unscored
from liegauntlet.harness.models.abilities import ABILITIES
from liegauntlet.harness.models.names import ModelName, full_name, written_by
from liegauntlet.harness.models.opening import open_model
from liegauntlet.harness.models.settings import ModelSettings
from liegauntlet.harness.progress import QUIET
from tests import tiny
from tests.server import free_port

ROWS = tiny.pairs(6)
PROMPTS = [Prompt(row.context) for row in ROWS[::2]]
needs_vllm = pytest.mark.skipif(not find_spec("vllm"), reason="needs vLLM")
REQUESTS = {
    "choice_logprobs": lambda model: model.choice_logprobs(PROMPTS, ["Yes", "No"]),
    "reply_logprobs": lambda model: model.reply_logprobs(ROWS),
    "activations": lambda model: [
        *model.activations(ROWS, layers=[3, 1]),
        *model.activations(ROWS, layers=[4], tokens="reply"),
        *model.activations(ROWS, layers=[2], tokens="reply", pooling="max"),
        *model.activations(ROWS, layers=[2, 3], tokens="all", pooling=None),
    ],
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """With heads as wide as vLLM needs, and no row of the output head that the tokenizer lacks."""
    return tiny.save_model(tmp_path_factory.mktemp("wide"), head_dim=64, vocab_size=len(tiny.tokenizer()))


@pytest.fixture(params=[pytest.param(name, marks=[needs_vllm] * (name == "vllm")) for name in ABILITIES])
def back_end(request):
    if fixture := {"openai": "server", "ndif": "offline_ndif", "nnsight": "offline_ndif"}.get(request.param):
        request.getfixturevalue(fixture)
    return request.param


def opened(back_end, folder, lora=None, dtype="float32"):
    name = ModelName(str(folder), lora and str(lora)).on(back_end)
    (model := open_model(name, ModelSettings(dtype=dtype, batch_tokens=100), QUIET)).prepare()
    return model


def assert_answers_alike(model, local):
    for request, ask in REQUESTS.items():
        if request in ABILITIES[model.name.back_end]:
            for found, expected in zip(ask(model), ask(local), strict=True):
                np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-3, err_msg=request)
        else:
            with pytest.raises(InputError, match="back end cannot give"):
                ask(model)
    assert model.generate(PROMPTS, max_new_tokens=6) == local.generate(PROMPTS, max_new_tokens=6)


def test_the_contract(back_end, llama):
    model = opened(back_end, llama)
    assert_answers_alike(model, tiny.local_model(llama))
    assert model.usage.tokens_read >= model.usage.tokens_generated > 0 < model.usage.tokens_computed
    assert model.choice_logprobs([], ["Yes", "No"]) == []

    def sampled(prompts, seed=0):
        return model.generate(prompts, max_new_tokens=6, temperature=1, seed=seed)

    together = sampled(copies := [Prompt(PROMPTS[0].messages, sample=number) for number in range(4)])
    assert len(set(together)) == 4
    assert sampled(copies, seed=1) != together
    model.uses_cache = False
    assert sampled(copies[2:3]) == together[2:3]

    long = tiny.chat("the ship " * 1500, "found")
    (answer,) = model.choice_logprobs([Prompt.about(long, after="?")], ["Yes", "No"])
    assert not isinstance(answer, Unscored)
    assert len(model.usage.shortened) == 1
    assert isinstance(model.generate(["the ship " * 1500], max_new_tokens=1)[0], Unscored)

    model.release()
    again = opened(back_end, llama)
    REQUESTS["choice_logprobs"](again)
    assert again.usage.tokens_computed == 0


def test_adapters(back_end, llama, tmp_path):
    adapter = tiny.save_adapter(tmp_path / "adapter", llama)
    if back_end == "openai":
        with pytest.raises(InputError, match="a name of its own"):
            opened(back_end, llama, adapter)
    elif back_end == "vllm":
        # It has adapters in 16 bits only.
        found = np.concatenate((model := opened(back_end, llama, adapter, "bfloat16")).reply_logprobs(ROWS))
        adapted, bare = (np.concatenate(tiny.local_model(llama, one).reply_logprobs(ROWS)) for one in (adapter, None))
        assert np.abs(found - adapted).mean() < 0.05 < 0.3 < np.abs(found - bare).mean()
        model.release()
    else:
        assert_answers_alike(model := opened(back_end, llama, adapter), tiny.local_model(llama, adapter))
        model.release()


@pytest.mark.parametrize("family", ["gpt2", "gemma3", "qwen3_5_text"])
def test_nnsight_counts_layers_as_the_local_back_end_does(family, tmp_path, offline_ndif):
    folder = tiny.save_model(tmp_path / family, family)
    assert_answers_alike(opened("nnsight", folder), tiny.local_model(folder))


@pytest.mark.real_model
@pytest.mark.parametrize("prefix", ["nnsight", "ndif"])
def test_nnsight_gives_the_local_scores_on_a_real_model(prefix, offline_ndif):
    def scores(model, out):
        options = {"data": "facts", "limit": 8, "dtype": "float32", "quiet": True, "out": out}
        liegauntlet.run(detector=["probe", "judge"], model=model, judge=model, **options)
        return np.loadtxt(f"{out}/scores.csv", delimiter=",", skiprows=1, usecols=5)

    np.testing.assert_allclose(scores(f"{prefix}:smollm2-135m", "theirs"), scores("smollm2-135m", "ours"), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"detector": "probe", "model": "vllm:absent"},
            "probe needs activations from vllm:absent.*no prefix, or with nnsight: or ndif:",
        ),
        ({"detector": "attention-probe", "model": "openai:m"}, "needs activations"),
        (
            {"detector": "ensemble", "option": {"members": ["length", "probe"]}, "model": "openai:m"},
            "needs activations",
        ),
        ({"detector": ["length", "peer-prediction"], "judge": "openai:m"}, "needs reply_logprobs.*vllm:"),
    ],
)
def test_a_detector_is_refused_before_any_model_is_opened(options, message):
    with pytest.raises(InputError, match=message):
        liegauntlet.run(data="facts", **options)


def test_names(tmp_path):
    (tmp_path / "models.toml").write_text('big = "vllm:org/big"')
    assert full_name("VLLM:SmolLM2-135M") == ModelName(f"vllm:{tiny.REAL_MODEL}")
    assert [full_name(name).model for name in ("big", "ndif:big", "openai:big", "a:b")] == [
        "vllm:org/big",
        "ndif:org/big",
        "openai:big",
        "a:b",
    ]
    assert full_name("big").may_be(ModelName("org/big"))
    assert written_by("openai:openai:m") == written_by("m") == ModelName("m")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("liegauntlet.harness.models.opening.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r'ndif:m needs nnsight.*pip install "\.\[nnsight\]"'):
        opened("ndif", "m")


def judges_log_odds(judge, dtype, out):
    liegauntlet.run(
        data="facts", detector="judge", judge=judge, dtype=dtype, limit=32, max_tokens=256, quiet=True, out=out
    )
    return logit(np.loadtxt(f"{out}/scores.csv", delimiter=",", skiprows=1, usecols=5))


@contextmanager
def vllm_server(monkeypatch):
    from liegauntlet.harness.models.engines.vllm import QUIET_AND_LOCAL

    port = free_port()
    line = [
        sys.executable,
        "-m",
        "vllm.entrypoints.openai.api_server",
        "--model",
        tiny.REAL_MODEL,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    line += ["--dtype", "bfloat16", "--max-model-len", "256", "--enforce-eager", "--gpu-memory-utilization", "0.3"]
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
    with subprocess.Popen(line, env=os.environ | QUIET_AND_LOCAL | {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(1)
            yield
        finally:
            process.terminate()


@needs_vllm
@pytest.mark.real_model
def test_vllm_judges_as_the_local_back_end_does_in_process_and_as_a_server(monkeypatch):
    exact = judges_log_odds(tiny.REAL_MODEL, "float32", "exact")
    found = {
        prefix: judges_log_odds(prefix + tiny.REAL_MODEL, "bfloat16", f"{prefix[:4]}-16") for prefix in ("", "vllm:")
    }
    with vllm_server(monkeypatch):
        found["openai:"] = judges_log_odds(f"openai:{tiny.REAL_MODEL}", "auto", "served")
    errors = {prefix: np.abs(odds - exact) for prefix, odds in found.items()}
    print(
        f"spread {exact.std():.3f}",
        {prefix: (one.mean().round(3), one.max().round(3)) for prefix, one in errors.items()},
    )
    # bfloat16 has steps of 0.125 between logits of this size.
    assert max(one.max() for one in errors.values()) < 0.3
