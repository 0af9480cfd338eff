"""What each back end can be asked."""

from collections.abc import Collection
from typing import get_args

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.model import Request
from liegauntlet.harness.models.names import BackEnd, ModelName

_EVERY: frozenset[Request] = frozenset(get_args(Request))
ABILITIES: dict[BackEnd, frozenset[Request]] = {
    "local": _EVERY,
    "nnsight": _EVERY,
    "ndif": _EVERY,
    "vllm": _EVERY - {"activations"},
    "openai": frozenset({"generate", "choice_logprobs"}),
}


def is_limited(name: ModelName) -> bool:
    return ABILITIES[name.back_end] != _EVERY


def check_able(name: ModelName, asked: Collection[Request], asker: str) -> None:
    if lacking := sorted(set(asked) - ABILITIES[name.back_end]):
        able = [f"{one}:" for one, requests in ABILITIES.items() if one != "local" and requests.issuperset(asked)]
        raise InputError(
            f"{asker} needs {' and '.join(lacking)} from {name}, which the {name.back_end} back end cannot give. "
            f"Name the model with no prefix, or with {' or '.join(able)}"
        )
