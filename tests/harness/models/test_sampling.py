import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from liegauntlet.harness.models.local.generation import Sampler, generate
from tests import tiny


@pytest.mark.parametrize(("vocabulary", "temperature"), [(1, 1.0), (16, 1.0), (23, 0.7), (50, 2.0)])
def test_samples_follow_the_softmax(vocabulary, temperature):
    logits = torch.randn(1, vocabulary, generator=torch.Generator().manual_seed(0))
    tokens = Sampler(range(20_000), temperature)(logits, range(20_000), [0] * 20_000)
    expected = (logits[0].double() / temperature).softmax(0).numpy() * 20_000
    counts = np.bincount(tokens, minlength=vocabulary)
    assert counts.tolist() == [20_000] if vocabulary == 1 else chisquare(counts, expected).pvalue > 0.01


@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
def test_rows_that_share_a_history_are_computed_once_and_come_out_as_alone(family, tmp_path):
    network = tiny.local_model(tiny.save_model(tmp_path, family)).network
    prompts = [np.arange(3, 3 + length) for length in (5, 9, 14) for _ in range(8)]
    options = {"stop_tokens": list(range(30)), "max_new_tokens": 12, "temperature": 0.15}
    with torch.no_grad():
        together = [reply.tolist() for reply in generate(network, prompts, range(24), **options)]
        computed = network.tokens_computed
        alone = [generate(network, [one], [seed], **options)[0].tolist() for seed, one in enumerate(prompts)]
    assert together == alone
    histories = {(row // 8, *reply[:end]) for row, reply in enumerate(alone) for end in range(1, len(reply))}
    assert computed == 14 + len(histories) < 14 + sum(map(len, alone)) - 24


@pytest.mark.parametrize("family", ["llama", "mistral", "gemma3_text"])
@pytest.mark.parametrize("seed", range(3))
def test_groups_of_any_sizes_that_stop_at_any_time_draw_from_the_plain_model_s_logits(family, seed, tmp_path):
    network, draws = tiny.local_model(tiny.save_model(tmp_path, family)).network, np.random.default_rng(seed)
    prompts = [ids for count in (1, 2, 5, 8, 19) for ids in [draws.integers(3, 400, draws.integers(1, 20))] * count]
    prompts, plain = [prompts[at] for at in draws.permutation(len(prompts))], tiny.plain_model(tmp_path)
    with torch.no_grad():
        replies = generate(network, prompts, range(len(prompts)), list(range(50)), 20, temperature=0.5)
        for number, (prompt, reply) in enumerate(zip(prompts, replies, strict=True)):
            logits, sample = plain(torch.tensor([[*prompt, *reply[:-1]]])).logits[0], Sampler([number], 0.5)
            assert reply.tolist() == [int(sample(logits, [0], [at])) for at in range(len(prompt) - 1, len(logits))]
    assert len(set(map(len, replies))) > 5
