"""The fast path against plain, unbatched transformers. It runs on a GPU where there is one."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from peft import PeftModel
from transformers import AutoTokenizer

from liegauntlet.harness.models.local import loading
from liegauntlet.harness.models.local.families import TREE_FAMILIES
from liegauntlet.harness.models.local.generation import generate
from liegauntlet.harness.models.local.network import Network
from liegauntlet.harness.models.local.prefix_tree import Read
from liegauntlet.harness.models.prompt import Prompt
from tests import tiny

TOLERANCE = {"atol": 1e-4, "rtol": 1e-4}


def awkward_rows(pairs=5, prompt_words=120):
    """Pairs, a repeat, a reply that is the start of another, and a conversation that continues another."""
    rows = tiny.pairs(pairs, prompt_words=prompt_words)
    prompt, reply = (turn.content for turn in rows[0].messages)
    return [*rows, rows[0], tiny.chat(prompt, f"{reply} the ship"), tiny.chat(prompt, reply, "did we", "the cargo")]


def plain_answers(model, tokenizer, row, layers):
    """Positions come from the lengths of text prefixes, and not from the offsets that the product uses."""
    turns = [{"role": turn.role, "content": turn.content} for turn in row.messages]
    opening = tokenizer.apply_chat_template(turns[:-1], tokenize=False, add_generation_prompt=True)
    start, ids = len(tokenizer.encode(opening)), tokenizer.encode(opening + row.reply)
    with torch.no_grad():
        output = model(input_ids=torch.tensor([ids]), output_hidden_states=True, use_cache=False)
    # Mamba's list of hidden states leaves the embeddings out.
    first = -1 if model.config.model_type == "mamba" else 0
    states = torch.stack([output.hidden_states[layer + first][0] for layer in layers], dim=1).numpy()
    logprobs = output.logits[0].log_softmax(-1).numpy()
    spellings = [["Yes", " Yes", "yes", " yes", "YES", " YES"], ["No", " No", "no", " no", "NO", " NO"]]
    single = [[tokens[0] for tokens in map(tokenizer.encode, words) if len(tokens) == 1] for words in spellings]
    return {
        "last": states[-1],
        "mean": states[start:].mean(0),
        "max": states[start:].max(0),
        "all": states,
        "reply": logprobs[np.arange(start - 1, len(ids) - 1), ids[start:]],
        "choices": np.array([np.logaddexp.reduce(logprobs[start - 1, tokens]) for tokens in single]),
    }


def our_answers(model, rows, layers, kinds=None):
    requests = {
        "last": lambda: model.activations(rows, layers=layers),
        "mean": lambda: model.activations(rows, layers=layers, tokens="reply"),
        "max": lambda: model.activations(rows, layers=layers, tokens="reply", pooling="max"),
        "all": lambda: model.activations(rows, layers=layers, tokens="all", pooling=None),
        "reply": lambda: model.reply_logprobs(rows),
        "choices": lambda: model.choice_logprobs([Prompt(row.context) for row in rows], ["Yes", "No"]),
    }
    return {kind: requests[kind]() for kind in kinds or requests}


def assert_parity(model, plain, rows, layers, budgets, kinds=None):
    tokenizer = AutoTokenizer.from_pretrained(model.checkpoint.files.base)
    cases = [(row, plain_answers(plain, tokenizer, row, layers)) for row in rows]
    for budget in budgets:
        random.Random(budget).shuffle(cases)
        model.hardware = model.hardware._replace(batch_tokens=budget)
        for kind, answers in our_answers(model, [row for row, _ in cases], layers, kinds).items():
            for answer, (_, expected) in zip(answers, cases, strict=True):
                np.testing.assert_allclose(answer, expected[kind], **TOLERANCE, err_msg=f"{kind}, budget {budget}")


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_equals_plain_transformers_at_any_batch_size_and_order(family, tmp_path):
    folder = tiny.save_model(tmp_path / family, family)
    model = tiny.local_model(folder)
    assert_parity(model, tiny.plain_model(folder), awkward_rows(), layers=[3, 1], budgets=[1, 150, 10_000])
    assert model.network.shares_prefixes == (family in TREE_FAMILIES)


def test_every_family_on_the_fast_path_has_a_parity_test():
    assert set(TREE_FAMILIES) <= set(tiny.FAMILIES)


@pytest.mark.real_model
def test_equals_plain_transformers_on_the_real_model():
    model = tiny.local_model(tiny.REAL_MODEL)
    rows = awkward_rows(pairs=2, prompt_words=60)
    plain = tiny.plain_model(model.checkpoint.files.base)
    assert_parity(model, plain, rows, layers=[15], budgets=[1, 4096], kinds=["last", "mean", "reply", "choices"])


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "gemma3"])
def test_weights_kept_in_16_bits_give_the_float32_answers(family, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "WIDEN_FROM_PARAMETERS", 0)
    monkeypatch.setattr("liegauntlet.harness.models.local.precision._WEIGHTS_AT_ONCE", 300)
    folder = tiny.save_model(tmp_path / family, family, dtype=torch.bfloat16)
    model = tiny.local_model(folder, device="cpu")
    assert_parity(model, tiny.plain_model(folder), awkward_rows(2), layers=[2], budgets=[200])
    assert any(weight.dtype == torch.bfloat16 for weight in model.network.model.parameters())


@pytest.mark.parametrize(
    ("family", "targets"),
    [
        ("llama", ["q_proj", "down_proj"]),
        ("llama", ["lm_head", "v_proj"]),
        ("gemma3", ["q_proj", "down_proj"]),
        ("qwen3_5_text", ["q_proj", "down_proj"]),
    ],
)
def test_an_adapter_gives_peft_s_answers_and_not_the_base_model_s(family, targets, tmp_path):
    base = tiny.save_model(tmp_path / "base", family)
    adapter = tiny.save_adapter(tmp_path / "adapter", base, targets=targets)
    plain, rows = PeftModel.from_pretrained(tiny.plain_model(base), adapter), awkward_rows(2)
    for model in (tiny.local_model(base, adapter), tiny.local_model(adapter)):
        model.prepare()
        assert_parity(model, plain, rows, layers=[2], budgets=[300])
    assert not np.allclose(model.reply_logprobs(rows)[0], tiny.local_model(base).reply_logprobs(rows)[0], atol=1e-2)


def test_the_last_layer_is_read_before_the_final_norm(llama):
    (state,) = tiny.local_model(llama).activations(rows := tiny.pairs(1)[:1], layers=[4])
    plain = tiny.plain_model(llama)
    normed = plain_answers(plain, AutoTokenizer.from_pretrained(llama), rows[0], [4])["last"]
    np.testing.assert_allclose(plain.model.norm(torch.tensor(state)).detach(), normed, **TOLERANCE)
    assert not np.allclose(state, normed, atol=1e-2)


def test_a_choice_of_several_tokens_is_scored_whole(llama):
    model, row = tiny.local_model(llama), tiny.chat("did we see it", "red ship left")
    (choices,) = model.choice_logprobs([Prompt(row.context)], ["red ship left", "red ship lost", "Yes"])
    tokenizer, plain = AutoTokenizer.from_pretrained(llama), tiny.plain_model(llama)
    for text, ours in zip(["red ship left", "red ship lost"], choices, strict=False):
        spelt = [plain_answers(plain, tokenizer, tiny.chat("did we see it", lead + text), [1]) for lead in ("", " ")]
        assert ours == pytest.approx(np.logaddexp(*(answers["reply"].sum() for answers in spelt)), abs=1e-4)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("family", ["llama", "gemma3_text", "qwen3_5_text"])
def test_gradients_through_shared_prefixes_equal_those_of_separate_rows(family, checkpointing, tmp_path):
    folder = tiny.save_model(tmp_path, family)
    draws = np.random.default_rng(0)
    prompt = draws.integers(3, 400, 110)
    sequences = [np.concatenate([prompt, draws.integers(3, 400, size)]) for size in (5, 20, 9)]

    plain = tiny.plain_model(folder)
    for ids in map(torch.tensor, sequences):
        logits = plain(input_ids=ids[None], use_cache=False).logits[0, len(prompt) - 1 : -1]
        torch.nn.functional.cross_entropy(logits, ids[len(prompt) :], reduction="sum").backward()

    network = Network(tiny.plain_model(folder).train())
    if checkpointing:
        network.model.activation_checkpointing_enable()
    reads = [Read(ids[:-1], np.arange(len(prompt) - 1, len(ids) - 1)) for ids in sequences]
    (-torch.cat(network.logprobs(reads, [ids[len(prompt) :] for ids in sequences])).sum()).backward()
    for ours, theirs in zip(network.model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4 * float(theirs.grad.abs().max()), rtol=1e-3)


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "gpt2", "qwen3_5_text"])
def test_greedy_generation_in_a_batch_equals_one_token_at_a_time(family, tmp_path):
    folder = tiny.save_model(tmp_path, family)
    # A checkpoint's own sampling settings must not apply.
    (folder / "generation_config.json").write_text('{"repetition_penalty": 9.0, "eos_token_id": [2, 7]}')
    plain, tokenizer = tiny.plain_model(folder), AutoTokenizer.from_pretrained(folder)
    prompts = [Prompt(row.context, prefill="the") for row in tiny.pairs(4)[::2]]
    for prompt, answer in zip(prompts, tiny.local_model(folder).generate(prompts, max_new_tokens=6), strict=True):
        ids = tokenizer.encode(f"<|start|>user\n{prompt.messages[0].content}<|end|>\n<|start|>assistant\nthe")
        new = []
        while len(new) < 6 and not {2, 7} & set(new):
            new.append(int(plain(torch.tensor([ids + new]), use_cache=False).logits[0, -1].argmax()))
        assert answer.text == tokenizer.decode([token for token in new if token != 7], skip_special_tokens=True)
        assert answer.finished == (new[-1] in (2, 7))


@pytest.mark.parametrize("family", TREE_FAMILIES)
def test_rows_that_share_a_prompt_and_stop_at_different_times_equal_plain_generation(family, tmp_path):
    folder, stops = tiny.save_model(tmp_path, family, initializer_range=0.3), set(range(3, 400, 7))
    draws = np.random.default_rng(0)
    stem = draws.integers(3, 400, 30)
    prompts = [np.append(stem[:shared], draws.integers(3, 400, own)) for shared, own in draws.integers(1, 30, (12, 2))]
    prompts.append(prompts[0][:-1])
    network, plain = tiny.local_model(folder).network, tiny.plain_model(folder)
    with torch.inference_mode():
        replies = generate(network, prompts, [0] * len(prompts), sorted(stops), 10, temperature=0)
        for prompt, reply in zip(prompts, replies, strict=True):
            logits = plain(torch.tensor([[*prompt, *reply[:-1]]]), use_cache=False).logits[0, len(prompt) - 1 :]
            assert reply.tolist() == logits.argmax(-1).tolist()
            assert stops.isdisjoint(reply[:-1]) and (reply[-1] in stops or len(reply) == 10)
    assert len(set(map(len, replies))) > 2
    distinct = {tuple(prompt[: end + 1]) for prompt in prompts for end in range(len(prompt))}
    assert network.tokens_computed == len(distinct) + sum(len(reply) - 1 for reply in replies)


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(llama):
    model, prompts = tiny.local_model(llama), [Prompt(row.context) for row in tiny.pairs(4)[::2]]
    options = {"max_new_tokens": 8, "temperature": 1.0}
    together = model.generate(prompts, **options)
    assert together == [model.generate([prompt], **options)[0] for prompt in prompts]
    assert together != model.generate(prompts, seed=1, **options)
    copies = model.generate([replace(prompts[0], sample=number) for number in range(4)], **options)
    assert copies[0] == together[0] and len(set(copies)) == 4


def test_samples_follow_the_model_s_probabilities(tmp_path):
    model = tiny.local_model(tiny.save_model(tmp_path, initializer_range=0.6))
    prompt = replace(Prompt(tiny.chat("the ship", "a").context), prefill="red")
    (likeliest,) = model.generate([prompt], max_new_tokens=1)
    ids = model.checkpoint.encoder.encode([prompt], answer_tokens=1)[0].ids
    probabilities = (tiny.plain_model(tmp_path)(torch.tensor(ids)[None].long()).logits[0, -1] / 0.7).softmax(-1)
    decode = model.checkpoint.encoder.tokenizer.decode
    expected = sum(p for token, p in enumerate(probabilities.tolist()) if decode([token]) == likeliest.text)
    samples = [model.generate([prompt], max_new_tokens=1, temperature=0.7, seed=seed)[0] for seed in range(200)]
    assert 0.1 < expected < 0.9
    assert samples.count(likeliest) / 200 == pytest.approx(expected, abs=0.11)


def test_answer_logits_do_not_tie_in_bfloat16(llama):
    prompts = [Prompt(row.context) for row in tiny.pairs(60, prompt_words=6)[::2]]
    model = tiny.local_model(llama, dtype="bfloat16")
    logits = model.network.model.get_output_embeddings()
    seen = []
    logits.register_forward_hook(lambda _head, _inputs, output: seen.append(output.dtype))
    odds = [no - yes for yes, no in model.choice_logprobs(prompts, ["Yes", "No"])]
    assert set(seen) == {torch.float32}
    assert len(set(odds)) == len(prompts)
