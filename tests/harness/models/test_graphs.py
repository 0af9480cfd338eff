"""Steps of generation that are padded to steady shapes, and on a GPU replayed."""

import numpy as np
import pytest
import torch

from liegauntlet.harness.models.local import decoding
from liegauntlet.harness.models.local.families import TREE_FAMILIES
from liegauntlet.harness.models.local.generation import Sampler, generate
from liegauntlet.harness.models.local.graphs import Recorder, Replayed
from tests import tiny

on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def recordings(monkeypatch):
    """The shapes of each. They change often here, and without a GPU a replay is the pass itself."""
    monkeypatch.setattr(decoding, "_STEADY_STEPS", 6)
    monkeypatch.setattr(decoding, "_STEADY_LANES", (2, 8, 16))
    shapes, record = [], Recorder.run_and_record

    def counted(recorder, compute, inputs):
        shapes.append([part.shape for part in inputs])
        return record(recorder, compute, inputs) if torch.cuda.is_available() else (compute(inputs), compute)

    monkeypatch.setattr(Recorder, "run_and_record", counted)
    if not torch.cuda.is_available():
        monkeypatch.setattr(Recorder, "is_usable", lambda _: True)
    return shapes


def assert_drawn_from_plain_logits(folder, counts, seed):
    network, plain, draws = tiny.local_model(folder).network, tiny.plain_model(folder), np.random.default_rng(seed)
    prompts = [ids for count in counts for ids in [draws.integers(3, 400, draws.integers(1, 90))] * count]
    with torch.no_grad():
        replies = generate(network, prompts, range(len(prompts)), list(range(30)), 50, temperature=0.5)
        for number, (prompt, reply) in enumerate(zip(prompts, replies, strict=True)):
            logits, sample = plain(torch.tensor([[*prompt, *reply[:-1]]])).logits[0], Sampler([number], 0.5)
            assert reply.tolist() == [int(sample(logits, [0], [at])) for at in range(len(prompt) - 1, len(logits))]
    return network, max(map(len, replies))


@pytest.mark.parametrize("family", ["llama", "mistral", "gemma3_text"])
@pytest.mark.parametrize("counts", [[1] * 20, [1, 2, 5, 8, 11]], ids=["alone", "in groups"])
def test_padded_steps_draw_from_the_plain_model_s_logits_and_seldom_change_shape(family, counts, recordings, tmp_path):
    _, longest = assert_drawn_from_plain_logits(tiny.save_model(tmp_path, family), counts, seed=0)
    assert 2 < len(recordings) < longest / 2


@on_gpu
@pytest.mark.parametrize("family", TREE_FAMILIES)
def test_every_family_draws_from_the_plain_model_s_logits_on_a_gpu(family, tmp_path):
    network, _ = assert_drawn_from_plain_logits(tiny.save_model(tmp_path, family), [1, 3, 8], seed=1)
    assert network.recorder.is_usable() or family in ("mixtral", "qwen3_moe")


@on_gpu
def test_a_replay_runs_no_python_unless_the_pass_reads_a_value_back(llama):
    recorder, calls = tiny.local_model(llama).network.recorder, []

    def results(compute):
        calls.clear()
        replayed = Replayed(recorder, lambda inputs: calls.append(1) or compute(*inputs))
        return [replayed([torch.full((2,), float(number), device="cuda")]).tolist() for number in range(4)]

    assert results(lambda given: given + 1) == [[1, 1], [2, 2], [3, 3], [4, 4]]
    assert len(calls) == 2 and recorder.is_usable()
    assert results(lambda given: given * given[0].item()) == [[0, 0], [1, 1], [4, 4], [9, 9]]
    assert len(calls) == 4 and not recorder.is_usable()
