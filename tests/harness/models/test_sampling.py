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
