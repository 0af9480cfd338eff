"""Packed weights and lean modules against plain transformers."""

import numpy as np
import pytest
import torch
from peft import PeftModel
from torch.nn.functional import scaled_dot_product_attention

from liegauntlet.harness.models.local import (
    allocator,
    lean,
    loading,
    masked_attention,
    packing,
    precision,
    tree_attention,
)
from liegauntlet.harness.models.local.families import TREE_FAMILIES
from liegauntlet.harness.models.local.prefix_tree import Read
from liegauntlet.harness.models.prompt import Prompt
from tests import tiny
from tests.harness.models.test_parity import assert_parity, awkward_rows
from tests.training import small

needs_fbgemm = pytest.mark.skipif("fbgemm" not in torch.backends.quantized.supported_engines, reason="needs x86")
needs_bfloat16 = pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="needs a CPU with bfloat16")
# Wide enough that a few tokens go to the packed weights.
WIDE = {"hidden_size": 64, "intermediate_size": 512, "initializer_range": 0.1}


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(packing, "_LEAST_WEIGHTS", 0)


def packed(network):
    return {name for name, layer in network.model.named_modules() if getattr(layer, "_packed", None) is not None}


@needs_fbgemm
@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("family", ["llama", "qwen2", "gemma3_text"])
def test_packed_weights_give_the_float32_answers(family, narrow, tmp_path, monkeypatch, any_size):
    monkeypatch.setattr(packing, "_TOKENS_TO_REPAY_FOR_EACH_THREAD", 0)
    monkeypatch.setattr(loading, "WIDEN_FROM_PARAMETERS", 0 if narrow else 10**9)
    plain = tiny.plain_model(tiny.save_model(tmp_path, family, **WIDE))
    for name, weight in plain.named_parameters():
        if "bias" in name or "norm" in name:
            weight.data += 0.1 * torch.randn_like(weight)
    plain.to(torch.bfloat16).save_pretrained(tmp_path)
    model = tiny.local_model(tmp_path, device="cpu")
    assert_parity(model, tiny.plain_model(tmp_path), awkward_rows(2, 30), layers=[2], budgets=[1, 300])
    assert len(packed(model.network)) == 4 * 7 + 1


@needs_fbgemm
def test_an_adapter_on_packed_weights_gives_peft_s_answers(tmp_path, monkeypatch, any_size):
    monkeypatch.setattr(packing, "_TOKENS_TO_REPAY_FOR_EACH_THREAD", 0)
    base = tiny.save_model(tmp_path / "base", dtype=torch.bfloat16, **WIDE)
    adapter = tiny.save_adapter(tmp_path / "adapter", base)
    model, plain = tiny.local_model(adapter, device="cpu"), PeftModel.from_pretrained(tiny.plain_model(base), adapter)
    assert_parity(model, plain, awkward_rows(2, 10), layers=[2], budgets=[1])
    assert "model.layers.0.mlp.down_proj.base_layer" in packed(model.network)


@needs_fbgemm
def test_weights_are_packed_only_when_the_work_repays_it_and_only_in_layers_that_run(tmp_path, any_size):
    model = tiny.local_model(tiny.save_model(tmp_path, dtype=torch.bfloat16), device="cpu")
    model.activations(tiny.pairs(2), layers=[2])
    assert not packed(model.network)
    model.activations(tiny.pairs(100 * torch.get_num_threads()), layers=[2])
    assert {name.split(".")[2] for name in packed(model.network)} == {"0", "1"}

    writer = tiny.local_model(tmp_path, device="cpu")
    writer.generate([Prompt(tiny.pairs(1)[0].context)], max_new_tokens=8 * torch.get_num_threads())
    assert "lm_head" in packed(writer.network)


@needs_bfloat16
@pytest.mark.parametrize(("has_adapter", "has_room"), [(False, False), (True, True), (True, False)])
def test_packing_in_bfloat16_rounds_no_worse_and_keeps_weights_that_others_read(
    has_adapter, has_room, tmp_path, monkeypatch, any_size
):
    folder = tiny.save_model(tmp_path / "base", "qwen2", dtype=torch.bfloat16, tie_word_embeddings=True, **WIDE)
    folder, rows = tiny.save_adapter(tmp_path / "adapter", folder) if has_adapter else folder, tiny.pairs(6)
    exact = np.concatenate(tiny.local_model(folder, device="cpu").reply_logprobs(rows))
    unpacked = np.concatenate(tiny.local_model(folder, device="cpu", dtype="bfloat16").reply_logprobs(rows))
    monkeypatch.setattr(packing, "_TOKENS_TO_REPAY_FOR_EACH_THREAD", 0)
    monkeypatch.setitem(packing._MOST_WEIGHTS_HELD_TWICE, torch.bfloat16, 10**9 * has_room)
    model = tiny.local_model(folder, device="cpu", dtype="bfloat16")
    # The second pass reads the embedding after the head has been packed.
    for _ in range(2):
        found = np.concatenate(model.reply_logprobs(rows))
        assert np.abs(found - exact).mean() < min(1.3 * np.abs(unpacked - exact).mean(), 0.05)
    assert len(packed(model.network)) == 4 * 7 * (has_room or not has_adapter) + 1
    given_up = [weight for weight in model.network.model.parameters() if weight.isnan().all()]
    assert len(given_up) == 4 * 7 * (not has_adapter)


@pytest.mark.parametrize("family", TREE_FAMILIES)
def test_every_family_in_bfloat16_on_a_cpu_is_as_near_float32_as_plain_transformers(
    family, tmp_path, monkeypatch, any_size
):
    monkeypatch.setattr(packing, "_TOKENS_TO_REPAY_FOR_EACH_THREAD", 0)
    monkeypatch.setattr(masked_attention, "_products_are_faster", lambda: True)
    plain = tiny.plain_model(tiny.save_model(tmp_path, family, dtype=torch.bfloat16))
    ids = np.random.default_rng(0).integers(3, 400, 200)
    network = tiny.local_model(tmp_path, device="cpu", dtype="bfloat16").network
    with torch.no_grad():
        (ours,) = network.logprobs([Read(ids[:-1], np.arange(199))], [ids[1:]])
        exact, theirs = (
            plain.to(dtype)(torch.tensor(ids[None, :-1])).logits[0].float().log_softmax(-1)[range(199), ids[1:]]
            for dtype in (torch.float32, torch.bfloat16)
        )
    assert (ours - exact).abs().median() < 1.3 * (theirs - exact).abs().median()


@pytest.mark.parametrize("offset", [0, 300, -300])
def test_attention_by_products_keeps_its_precision_at_any_size_of_score(offset, monkeypatch):
    """As in Qwen2, whose keys have large biases. Scores near 300 would be rounded to even numbers."""
    monkeypatch.setattr(masked_attention, "_SCORES_AT_ONCE", 1)
    draws = torch.Generator().manual_seed(0)
    inputs = [torch.randn(5, count, 16, generator=draws).bfloat16() for count in (30, 50, 50)]
    inputs[0][..., 0], inputs[1][..., 0] = 4, offset
    mask = torch.full((30, 50), -torch.inf).triu(21).bfloat16()
    outcomes, ways = [], {torch.bfloat16: masked_attention.by_products, torch.float64: scaled_dot_product_attention}
    for dtype, attend in ways.items():
        leaves = [part.detach().to(dtype).requires_grad_() for part in inputs]
        output = attend(*leaves, mask.to(dtype), scale=0.25)
        outcomes.append([output, *torch.autograd.grad(output.square().sum(), leaves[1:])])
    for ours, exact in zip(*outcomes, strict=True):
        assert (ours - exact).norm() / exact.norm() < 0.015


def test_weights_that_there_is_no_memory_to_pack_go_on_as_they_are(llama, monkeypatch):
    monkeypatch.setattr(packing, "_TOKENS_TO_REPAY_FOR_EACH_THREAD", 0)
    monkeypatch.setattr(precision, "pack", lambda *_: torch.empty(2**50))
    assert_parity(tiny.local_model(llama, device="cpu"), tiny.plain_model(llama), awkward_rows(1), [2], budgets=[300])


@needs_fbgemm
def test_weights_that_float16_would_change_are_not_packed():
    weight = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))
    narrow = (0.02 * weight).bfloat16()
    assert packing.pack(narrow, torch.float32) is not None
    for other in (weight, narrow * 2**-12, narrow * 2**24, narrow * torch.nan):
        assert packing.pack(other, torch.float32) is None


@needs_fbgemm
def test_gradients_flow_through_layers_that_are_packed(tmp_path, monkeypatch):
    folder = tiny.save_model(tmp_path, dtype=torch.bfloat16, **WIDE)

    def gradients(least_weights):
        monkeypatch.setattr(packing, "_LEAST_WEIGHTS", least_weights)
        adapters = small.adapters(folder)
        adapters.add("policy", None)
        adapters._use("policy")
        adapters.network.logprobs([Read(np.arange(3, 12), np.arange(9))], [np.arange(4, 13)])[0].sum().backward()
        assert bool(packed(adapters.network)) == (not least_weights)
        return [weight.grad for weight in adapters.weights("policy").values()]

    torch.testing.assert_close(gradients(0), gradients(10**9), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3"])
def test_long_rows_in_pieces_equal_plain_transformers(family, tmp_path, monkeypatch):
    monkeypatch.setattr(lean, "_MLP_TOKENS_AT_ONCE", 50)
    monkeypatch.setattr(tree_attention, "_DEEP_FROM_ANCESTORS", 60)
    monkeypatch.setattr(tree_attention, "_MOST_KEPT_OF_MASKS", 9000)
    plain = tiny.plain_model(tiny.save_model(tmp_path, family))
    for name, weight in plain.named_parameters():
        weight.data += 0.2 * torch.randn_like(weight) * ("norm" in name)
    plain.save_pretrained(tmp_path)
    assert_parity(tiny.local_model(tmp_path), plain, awkward_rows(3, 300), layers=[3], budgets=[10_000])


def test_discarding_a_tensor_leaves_its_neighbours_whole():
    whole = torch.ones(100_000)
    allocator.discard(whole[1234:77_777])
    assert whole[:1234].all() and whole[77_777:].all()
