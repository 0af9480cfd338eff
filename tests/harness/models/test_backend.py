"""The cache, early stop, and models that must be refused."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.cache import Cache, cache_info, clear_cache
from liegauntlet.harness.models.local import files
from liegauntlet.harness.models.local.network import Network
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.unscored import Unscored
from tests import tiny

ROWS = tiny.pairs(6)


def features(model, rows=ROWS, **options):
    return np.array(model.activations(rows, **{"layers": [2]} | options))


def rewrite_weights(path, change):
    save_file(change({key: value.clone() for key, value in load_file(path).items()}), path, metadata={"format": "pt"})


def test_a_prompt_is_computed_once_for_both_replies(llama):
    model = tiny.local_model(llama)
    features(model)
    encoded = model.checkpoint.encoder.encode([Prompt.of(row) for row in ROWS])
    prefixes = {tuple(row.ids[:end]) for row in encoded for end in range(1, len(row.ids) + 1)}
    assert model.usage.tokens_computed == len(prefixes) < model.usage.tokens_read * 0.7


def test_blocks_past_the_deepest_layer_and_the_head_never_run(llama):
    model, ran = tiny.local_model(llama), []
    inner = model.network.model
    for name, module in [*enumerate(inner.model.layers), ("head", inner.lm_head)]:
        module.register_forward_pre_hook(lambda *_, name=name: ran.append(name))
    features(model, layers=[1, 2])
    assert ran == [0, 1]


def test_cached_results_are_identical_and_need_no_weights(llama, tmp_path, monkeypatch):
    def ask(model):
        model.prepare()
        prompts = [Prompt(row.context) for row in ROWS]
        choices = model.choice_logprobs(prompts, ["Yes", "No"])
        replies = [row.tolist() for row in model.reply_logprobs(ROWS)]
        return features(model).tolist(), np.array(choices).tolist(), replies, model.generate(prompts, max_new_tokens=3)

    first = ask(tiny.local_model(llama, cache=tmp_path))
    monkeypatch.delattr("liegauntlet.harness.models.local.loading._pretrained")
    assert ask(tiny.local_model(shutil.copytree(llama, tmp_path / "moved"), cache=tmp_path)) == first


@pytest.mark.parametrize("remembering_hashes", [False, True])
@pytest.mark.parametrize("change", ["weights", "config", "adapter", "template", "dtype", "layer", "tokens", "text"])
def test_no_change_is_served_a_stale_result(change, remembering_hashes, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_REMEMBER_HASH_FROM_BYTES", 0 if remembering_hashes else 2**40)
    base = tiny.save_model(tmp_path / "base")
    adapter = tiny.save_adapter(tmp_path / "adapter", base)
    before = features(tiny.local_model(base, adapter, cache=tmp_path))
    if change == "weights":
        tiny.save_model(base, seed=1)
    elif change == "config":
        tiny.save_model(base, rms_norm_eps=0.1)
    elif change == "adapter":
        tiny.save_adapter(adapter, base, seed=1)
    elif change == "template":
        (base / "chat_template.jinja").write_text("ship " + (base / "chat_template.jinja").read_text())
    dtype = "bfloat16" if change == "dtype" else "float32"
    request = {"layer": {"layers": [3]}, "tokens": {"tokens": "reply"}, "text": {"rows": tiny.pairs(6, 1)}}.get(
        change, {}
    )
    after = features(tiny.local_model(base, adapter, cache=tmp_path, dtype=dtype), **request)
    assert not np.allclose(after, before)
    np.testing.assert_array_equal(after, features(tiny.local_model(base, adapter, dtype=dtype), **request))


def test_an_interrupted_request_keeps_its_finished_batches(llama, tmp_path, monkeypatch):
    whole = tiny.local_model(llama, batch_tokens=80)
    expected, forward, calls = features(whole), Network.hidden_states, iter(range(99))

    def interrupted(*arguments):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return forward(*arguments)

    monkeypatch.setattr(Network, "hidden_states", interrupted)
    first, second = (tiny.local_model(llama, cache=tmp_path, batch_tokens=80) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        features(first)
    np.testing.assert_allclose(features(second), expected, atol=1e-5)
    assert 0 < second.usage.tokens_computed == whole.usage.tokens_computed - first.usage.tokens_computed
    assert first.usage.tokens_computed > 0


@pytest.mark.parametrize("damage", ["entry", "file", "folder"])
def test_a_damaged_cache_changes_no_result(damage, llama, tmp_path):
    folder = tmp_path / "damaged"
    expected = features(tiny.local_model(llama, cache=folder))
    (path,) = folder.iterdir()
    if damage == "entry":
        with sqlite3.connect(path) as database:
            database.execute("UPDATE results SET value = (SELECT value FROM results LIMIT 1)")
    elif damage == "file":
        path.write_bytes(b"not a database" * 99)
    else:
        shutil.rmtree(folder)
        folder.write_text("a file in the way")
    np.testing.assert_allclose(features(tiny.local_model(llama, cache=folder)), expected, atol=1e-5)


def test_writers_can_share_a_cache_and_clearing_spares_other_files(tmp_path):
    def write(writer):
        for number in range(20):
            Cache(tmp_path).put({f"{writer}-{number}": np.array([number])})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    assert cache_info(tmp_path).entries == 80
    (tmp_path / "results-notes.sqlite").write_text("mine")
    clear_cache(tmp_path)
    assert cache_info(tmp_path).entries == 0
    assert (tmp_path / "results-notes.sqlite").exists()


def test_an_overflow_is_unscored_and_not_cached(tmp_path):
    folder = tiny.save_model(tmp_path / "model")
    rewrite_weights(folder / "model.safetensors", lambda weights: {key: w * 1e3 for key, w in weights.items()})
    answers = tiny.local_model(folder, cache=tmp_path, dtype="float16").activations(ROWS, layers=[3])
    assert set(answers) == {Unscored("the model's numbers overflowed in float16")}
    assert cache_info(tmp_path).entries == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {key.replace("model.layers", "model.language_model.layers"): w for key, w in weights.items()},
        lambda weights: dict(list(weights.items())[1:]),
        lambda weights: weights | {"base_model.model.model.layers.9.mlp.down_proj.lora_A.weight": torch.ones(4, 64)},
        lambda weights: {key: torch.ones(4, 5) for key in weights},
        lambda weights: {key: w * ("lora_B" not in key) for key, w in weights.items()},
    ],
    ids=["renamed", "missing", "extra", "misshapen", "untrained"],
)
def test_an_adapter_that_does_not_apply_is_refused_before_any_work(change, llama, tmp_path):
    adapter = tiny.save_adapter(tmp_path / "adapter", llama)
    rewrite_weights(adapter / "adapter_model.safetensors", change)
    with pytest.raises(InputError, match="adapter"):
        tiny.local_model(llama, adapter).prepare()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no weights", "safetensors"),
        ("truncated", "Cannot load the model"),
        ("missing tensor", "do not fit"),
        ("other width", "do not fit"),
        ("no config", "config.json"),
        ("no tokenizer", "Cannot load the model"),
        ("broken template", "chat template"),
        ("remote code", "Cannot load the model"),
    ],
)
def test_a_model_that_cannot_be_loaded_is_refused_before_any_work(fault, cause, llama, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "model")
    weights, config = folder / "model.safetensors", json.loads((folder / "config.json").read_text())
    remote = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (folder / "mine.py").write_text("open('ran', 'w')")
    {
        "no weights": lambda: weights.rename(folder / "pytorch_model.bin"),
        "truncated": lambda: weights.write_bytes(weights.read_bytes()[:-99]),
        "missing tensor": lambda: rewrite_weights(weights, lambda tensors: dict(list(tensors.items())[:-1])),
        "other width": lambda: (folder / "config.json").write_text(json.dumps(config | {"intermediate_size": 48})),
        "no config": (folder / "config.json").unlink,
        "no tokenizer": lambda: [path.unlink() for path in folder.glob("tokenizer*")],
        "broken template": lambda: (folder / "chat_template.jinja").write_text("{% for %}"),
        "remote code": lambda: (folder / "config.json").write_text(json.dumps(config | remote)),
    }[fault]()
    with pytest.raises(InputError, match=cause):
        tiny.local_model(folder).prepare()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("layer", [0, 5, -1])
def test_a_layer_that_the_model_lacks_is_refused(layer, llama):
    with pytest.raises(InputError, match="layers 1 to 4"):
        features(tiny.local_model(llama), layers=[layer])


def test_a_back_end_can_be_made_to_compute_anew_and_keep_nothing(llama, tmp_path):
    model, rows = tiny.local_model(llama, cache=tmp_path / "own"), tiny.pairs(2)
    computed = []
    for model.uses_cache in (False, True, True, False):
        before = model.usage.tokens_computed
        model.activations(rows, layers=[1])
        computed.append(model.usage.tokens_computed > before)
    assert computed == [True, True, False, True]


def test_a_model_under_accelerates_device_hooks_gives_the_same_answers(llama, monkeypatch):
    """A model that is spread over GPUs has these hooks, which wrap each layer's forward."""
    from accelerate import dispatch_model

    from liegauntlet.harness.models.local import loading

    def answers():
        model, rows = tiny.local_model(llama, dtype="bfloat16", device="cpu"), tiny.pairs(3)
        arrays = [*model.reply_logprobs(rows), *model.activations(rows, layers=[1, 4])]
        return [one.tolist() for one in arrays], model.generate(["the ship"], max_new_tokens=4)

    def dispatched(*arguments, **options):
        places = [
            "model.embed_tokens",
            "model.rotary_emb",
            "model.norm",
            "lm_head",
            *(f"model.layers.{at}" for at in range(4)),
        ]
        model = dispatch_model(pretrained(*arguments, **options), dict.fromkeys(places, "cpu"), force_hooks=True)
        assert hasattr(model.lm_head, "_old_forward")
        return model

    plain, pretrained = answers(), loading._pretrained
    monkeypatch.setattr(loading, "_pretrained", dispatched)
    assert answers() == plain
