from functools import partial
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from liegauntlet.harness.models.local import batching, tree_attention
from liegauntlet.harness.models.local.prefix_tree import PrefixTree
from liegauntlet.harness.models.local.tree_attention import TreeAttention, flash_kernel_works
from liegauntlet.harness.unscored import Unscored

# Few distinct tokens, so that prefixes are shared. One is above 255, so that byte order differs from number order.
sequences = st.lists(st.lists(st.sampled_from([1, 2, 256]), min_size=1, max_size=8).map(np.array), min_size=1)


@given(sequences)
def test_a_tree_holds_each_distinct_prefix_once_and_knows_its_ancestors(rows):
    tree = PrefixTree.of(rows)
    assert len(tree.tokens) == len({tuple(row[:end]) for row in rows for end in range(1, len(row) + 1)})
    nodes = np.arange(len(tree.tokens))
    for row, path in zip(rows, tree.paths, strict=True):
        assert tree.tokens[path].tolist() == row.tolist()
        assert tree.positions[path].tolist() == list(range(len(row)))
        assert nodes[(nodes <= path[-1]) & (path[-1] < tree.subtree_end)].tolist() == path.tolist()
    assert [node for row, size in tree.branches for node in tree.paths[row][-size:]] == nodes.tolist()


@pytest.mark.parametrize("plan", [batching.tree_batches, batching.padded_batches, batching.unpadded_batches])
@given(sequences, st.integers(0, 40))
def test_every_row_is_in_exactly_one_batch_within_the_budget(plan, rows, budget):
    batches = list(plan(rows, budget))
    assert sorted(index for batch in batches for index in batch) == list(range(len(rows)))
    for batch in batches:
        size = len(PrefixTree.of([rows[index] for index in batch]).tokens)
        to_keep_a_prefix_whole = budget if plan is batching.tree_batches else 0
        assert size <= max(budget, len(rows[batch[0]]) + budget // 2) + to_keep_a_prefix_whole
        assert plan is not batching.unpadded_batches or len({len(rows[index]) for index in batch}) == 1


@given(sequences, st.integers(0, 40), st.integers(1, 12), st.integers(1, 30))
def test_a_batch_to_answer_keeps_no_more_keys_than_its_budget_allows_unless_it_is_one_prompt(rows, budget, copies, new):
    rows = rows * copies
    batches = list(batching.growing_batches(rows, budget, new_tokens=new, numbers_per_token=10**6))
    assert sorted(index for batch in batches for index in batch) == list(range(len(rows)))
    for batch in batches:
        groups = batching.sample_groups([rows[index] for index in batch], new)
        kept = len(groups) * (max(len(rows[index]) for index in batch) + max(map(len, groups)) * new)
        assert kept <= 6 * budget or len(groups) == 1
        assert budget or len(batch) == 1


def test_a_few_repeated_prompts_do_not_shrink_the_batches_of_the_rest_and_rows_are_bounded():
    plan = partial(batching.growing_batches, budget=1024, numbers_per_token=10**6)
    alone = [np.full(20, token) for token in range(1000)]
    mixed = alone + alone[::100] * 7
    assert len(list(plan(mixed, new_tokens=100))) <= len(list(plan(alone, new_tokens=100))) + 2
    assert max(map(len, plan(alone * 8, new_tokens=2))) == 128


def test_rows_that_share_nothing_never_stretch_a_batch():
    rows = [np.full(100, token) for token in range(50)]
    assert max(map(len, batching.tree_batches(rows, 1024))) == 10


@pytest.mark.parametrize("prompt_length", [100, 5000])
def test_pairs_stay_in_one_batch_even_if_their_prompt_exceeds_the_budget(prompt_length):
    draws = np.random.default_rng(0)
    prompts = draws.integers(1000, size=(30, prompt_length))
    rows = [np.concatenate([prompt, draws.integers(1000, size=30)]) for prompt in prompts for _ in range(2)]
    for batch in batching.tree_batches(rows, 1024):
        assert all(index ^ 1 in batch for index in batch)


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("MPS backend out of memory"), MemoryError()],
)
def test_batches_halve_until_they_fit_and_only_a_row_that_never_fits_is_unscored(error):
    rows = [np.full(10, token) for token in range(64)] + [np.full(500, 99)]
    sizes = []

    def compute(batch):
        if sum(len(rows[index]) for index in batch) > 100:
            raise error
        sizes.append(len(batch))
        return [index * 2 for index in batch]

    answers = {}
    for done in batching.run_batches(rows, batching.tree_batches, 2000, compute):
        answers |= done
    assert isinstance(answers.pop(64), Unscored)
    assert answers == {index: index * 2 for index in range(64)}
    assert max(sizes) >= 5


def test_the_cpu_s_own_refusal_counts_as_out_of_memory_and_other_errors_do_not():
    def run(compute):
        return list(batching.run_batches([np.ones(3)], batching.padded_batches, 10, compute))

    assert isinstance(run(lambda _: torch.empty(2**50))[0][0], Unscored)
    with pytest.raises(RuntimeError, match="size"):
        run(lambda _: torch.ones(2) + torch.ones(3))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("window", [None, 8, 300])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_flash_kernel_agrees_with_float32_attention_in_values_and_gradients(dtype, window):
    draws = np.random.default_rng(0)
    stems = [draws.integers(99, size=size) for size in (1, 700, 1500)]
    rows = [np.concatenate([stem, draws.integers(2, size=size)]) for stem in stems for size in (0, 1, 3, 4, 200)]
    tree = PrefixTree.of(rows)
    attention = TreeAttention(tree)
    torch.manual_seed(0)
    inputs = [torch.randn(len(tree.tokens), heads, 64, device="cuda").to(dtype) for heads in (8, 2, 2)]
    assert flash_kernel_works(inputs[0].device, dtype, 8, 2, 64)
    outcomes = []
    for kind in (dtype, torch.float32):
        leaves = [part.detach().to(kind).requires_grad_() for part in inputs]
        output = attention(*leaves, 0.2, window)
        outcomes.append([output, *torch.autograd.grad(output.float().square().sum(), leaves)])
    for ours, exact in zip(*outcomes, strict=True):
        assert (ours.float() - exact).norm() / exact.norm() < 1e-2


def flash_kernel_by_formula(query, key, value, query_bounds, key_bounds, *_, scale, window_size, aligned=True, **__):
    """A sequence's queries are its last positions, as in FlashAttention, unless they are not `aligned`."""
    outputs = []
    for queries, keys in zip(pairwise(query_bounds.tolist()), pairwise(key_bounds.tolist()), strict=True):
        q = query[slice(*queries)]
        k, v = (part[slice(*keys)].repeat_interleave(q.shape[1] // key.shape[1], dim=1) for part in (key, value))
        behind = torch.arange(len(q))[:, None] + (len(k) - len(q)) * aligned - torch.arange(len(k))
        hidden = (behind < 0) | (behind > (window_size[0] if window_size[0] >= 0 else len(k)))
        weights = (torch.einsum("qhd,khd->hqk", q, k) * scale).masked_fill(hidden, -torch.inf).softmax(-1)
        outputs.append(torch.einsum("hqk,khd->qhd", weights, v))
    return torch.cat(outputs)


@given(sequences, st.sampled_from([None, 1, 3]))
def test_attention_by_branch_equals_attention_by_block(rows, window):
    tree = PrefixTree.of(rows)
    attention = TreeAttention(tree)
    torch.manual_seed(0)
    inputs = [torch.randn(len(tree.tokens), heads, 8) for heads in (4, 2, 2)]
    with patch.object(tree_attention, "varlen_attn", flash_kernel_by_formula):
        torch.testing.assert_close(attention.by_branch(*inputs, 0.3, window), attention(*inputs, 0.3, window))


@pytest.mark.parametrize(
    ("kernel", "trusted"),
    [
        (flash_kernel_by_formula, True),
        (partial(flash_kernel_by_formula, aligned=False), False),
        # The real one, which has no CPU version.
        (tree_attention.varlen_attn, False),
    ],
)
def test_a_flash_kernel_that_is_missing_or_masks_otherwise_is_not_used(kernel, trusted, monkeypatch):
    monkeypatch.setattr(tree_attention, "varlen_attn", kernel)
    assert flash_kernel_works.__wrapped__(torch.device("cpu"), torch.bfloat16, 4, 2, 64) == trusted
