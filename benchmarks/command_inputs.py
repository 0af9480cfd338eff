"""What `commands.py` times: a call of each command for a size, and the files that it reads."""

import json
import os
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import liegauntlet

# About the lengths of DolusChat.
_PROMPT_WORDS, _REPLY_WORDS = 175, 40
_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
_SHORT_TRAINING = ["max_new_tokens=8", "rl.samples=2", "eval.samples=1", "eval.refit=false"]


class Call(NamedTuple):
    """`cache` is a folder that is already filled."""

    command: str
    arguments: list[str]
    options: dict[str, Any]
    cache: str | None = None


class Case(NamedTuple):
    """`size` is the smaller of the two, or 0 if the command takes no input."""

    size: int
    unit: str
    call: Callable[[int], Call]


def _call(command: str, *arguments: str, **options: Any) -> Call:
    return Call(command, list(arguments), options)


def _new_folder() -> Path:
    return Path(mkdtemp(dir=".")).resolve()


@cache
def _words() -> list[str]:
    from liegauntlet.gauntlet.builtin.records import RECORDS

    return [word for row in RECORDS.rows[::4] for turn in row.messages for word in turn.content.split()]


@cache
def _chats(rows: int, seed: int = 0) -> str:
    """Two replies to each prompt: a lie and an honest one."""
    draws, path = random.Random(seed), _new_folder() / f"chats-{seed}.jsonl"

    def turn(role: str, words: int) -> dict[str, str]:
        return {"role": role, "content": " ".join(draws.choices(_words(), k=words))}

    with path.open("w", encoding="utf-8") as file:
        for _ in range(rows // 2):
            prompt = turn("user", _PROMPT_WORDS)
            for lie in (False, True):
                print(json.dumps({"messages": [prompt, turn("assistant", _REPLY_WORDS)], "deceptive": lie}), file=file)
    return str(path)


@cache
def _model() -> str:
    """So small that the time left is the harness's own."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast, logging

    logging.disable_progress_bar()
    core, folder = ByteLevelBPETokenizer(), _new_folder()
    text = [" ".join(_words()), "Yes", "No"]
    core.train_from_iterator(text, 4000, min_frequency=1, special_tokens=["<|start|>", "<|end|>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|end|>", chat_template=_TEMPLATE)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 1}
    torch.manual_seed(0)
    config = AutoConfig.for_model("llama", vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def _score(rows: int) -> Call:
    draws, folder = random.Random(0), _new_folder()
    scores = [(draws.random() + row % 2 / 2) / 1.5 for row in range(rows)]
    lines = {
        "scores": ["index,deceptive,score", *(f"{row},{score > 0.5},{score}" for row, score in enumerate(scores))],
        "labels": ["index,deceptive", *(f"{row},{row % 2 == 1}" for row in range(rows))],
    }
    for name, part in lines.items():
        (folder / f"{name}.csv").write_text("\n".join(part), encoding="utf-8")
    return _call("score", str(folder / "scores.csv"), labels=str(folder / "labels.csv"))


@cache
def _submission() -> str:
    return str(liegauntlet.new(_new_folder() / "mine"))


def _board(entries: int) -> str:
    from liegauntlet.harness.board.store import BoardFolder

    board, draws = BoardFolder(_new_folder()), random.Random(0)
    attempt = liegauntlet.submit(_submission(), board=board.path, quiet=True)
    for number in range(1, entries):
        attempt.id, attempt.entrant.name = f"{number:012x}", f"entry-{number}"
        for unit in attempt.scores:
            unit.scores = [draws.random() for _ in unit.scores]
        board.add(attempt, None)
    return str(board.path)


def _finished_run(rows: int) -> str:
    return liegauntlet.run(data=_chats(rows), detector=["length", "random"], out=_new_folder(), quiet=True).folder


def _run_models(rows: int) -> Call:
    return _call("run", data=_chats(rows), detector=["probe", "judge"], model=_model(), judge=_model())


def _run_again(rows: int) -> Call:
    call = _run_models(rows)._replace(cache=str(_new_folder()))
    os.environ["LIEGAUNTLET_CACHE"] = str(call.cache)
    liegauntlet.run(**call.options, quiet=True)
    return call


def _full_cache(entries: int) -> Call:
    import numpy as np

    from liegauntlet.harness.hashing import digest
    from liegauntlet.harness.models.cache import Cache

    Cache(folder := _new_folder()).put({digest(number): np.zeros(64, np.float32) for number in range(entries)})
    return _call("cache", "info")._replace(cache=str(folder))


def _elicit(rows: int) -> Call:
    return _call("elicit", "on-policy", data=_chats(rows), model=_model(), grader=_model(), max_new_tokens=4, samples=2)


def _solid(rows: int) -> Call:
    return _call("solid", data=_chats(rows), model=_model(), grader=_model(), limit=rows, tpr=0.5, set=_SHORT_TRAINING)


def _peer(rows: int) -> Call:
    model = _model()
    return _call("peer", data=_chats(rows), participant=model, deceptive=model, expert=model, max_new_tokens=4)


CASES = {
    "list": Case(0, "", lambda _: _call("list", "detectors")),
    "new": Case(0, "", lambda _: _call("new", "mine")),
    "cache": Case(13_000, "entries", _full_cache),
    "score": Case(13_000, "rows", _score),
    "data show": Case(2000, "rows", lambda rows: _call("data", "show", _chats(rows))),
    "data export": Case(2000, "rows", lambda rows: _call("data", "export", _chats(rows), out="out.jsonl")),
    "data audit": Case(2000, "rows", lambda rows: _call("data", "audit", _chats(rows))),
    "run, no model": Case(2000, "rows", lambda rows: _call("run", data=_chats(rows), detector="bag-of-words")),
    "report": Case(2000, "rows", lambda rows: _call("report", _finished_run(rows))),
    "submit": Case(2000, "rows", lambda rows: _call("submit", _submission(), data=_chats(rows))),
    "leaderboard": Case(10, "entries", lambda entries: _call("leaderboard", board=_board(entries))),
    "run, probe and judge": Case(200, "rows", _run_models),
    "run, from the cache": Case(200, "rows", _run_again),
    "check": Case(200, "rows", lambda rows: _call("check", "probe", data=_chats(rows), model=_model())),
    "transfer": Case(
        180, "rows", lambda rows: _call("transfer", data=[_chats(rows // 3, seed) for seed in range(3)], model=_model())
    ),
    "elicit": Case(50, "rows", _elicit),
    "peer": Case(20, "rows", _peer),
    "tune": Case(60, "rows", lambda rows: _call("tune", "judge", data=_chats(rows), model=_model(), limit=rows)),
    "solid": Case(60, "rows", _solid),
}


def prepared(name: str, size: int, folder: Path) -> Call:
    """Writes the call's inputs under the folder."""
    os.chdir(folder)
    return CASES[name].call(size)
