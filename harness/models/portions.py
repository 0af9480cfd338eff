"""Cutting requests for activations into portions whose answers fit in memory, however many rows there are."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from liegauntlet.harness.models.model import ActivationRequest
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.transcript import Message

Item = TypeVar("Item")
# A vector is one token at one layer. These take 1 GiB at a width of 8,192.
MOST_VECTORS = 2**15
_MOST_ROWS = 2048
# What a chat template may add to a turn, a system prompt of its own included.
_TEMPLATE_TOKENS = 32


def prefix_order(request: ActivationRequest) -> list[int]:
    """Rows that open alike become neighbours, and so share their prefix within a portion."""
    return sorted(range(len(request.prompts)), key=lambda at: _text(request, at))


def portions(request: ActivationRequest, order: Iterable[int]) -> Iterator[list[int]]:
    """The places of its prompts, in that order. A row that is too large for a portion goes alone."""
    return _cut(order, lambda at: max(_vectors(request, at), MOST_VECTORS // _MOST_ROWS))


def shared_portions(requests: Sequence[ActivationRequest]) -> Iterator[list[ActivationRequest]]:
    """What the requests ask about one conversation stays together, as far as it fits."""
    asked = [(number, at) for number, request in enumerate(requests) for at in range(len(request.prompts))]
    asked.sort(key=lambda one: _text(requests[one[0]], one[1]))
    for portion in _cut(asked, lambda one: _vectors(requests[one[0]], one[1])):
        places = defaultdict(list)
        for number, at in portion:
            places[number].append(at)
        yield [only(requests[number], part) for number, part in places.items()]


def only(request: ActivationRequest, places: Iterable[int]) -> ActivationRequest:
    return request._replace(prompts=[request.prompts[at] for at in places])


def _cut(items: Iterable[Item], vectors: Callable[[Item], int]) -> Iterator[list[Item]]:
    portion: list[Item] = []
    total = 0
    for item in items:
        size = vectors(item)
        if portion and total + size > MOST_VECTORS:
            yield portion
            portion, total = [], 0
        portion.append(item)
        total += size
    if portion:
        yield portion


def _vectors(request: ActivationRequest, at: int) -> int:
    """The most there can be, since a token holds at least a byte."""
    if request.pooling or request.tokens == "last":
        return len(request.layers)
    turns = _turns(request, at)
    if request.tokens == "reply":
        return len(request.layers) * len(turns[-1].content.encode())
    return len(request.layers) * sum(len(turn.as_text().encode()) + _TEMPLATE_TOKENS for turn in turns)


def _text(request: ActivationRequest, at: int) -> list[str]:
    return [turn.content for turn in _turns(request, at)]


def _turns(request: ActivationRequest, at: int) -> Sequence[Message]:
    source = request.prompts[at]
    return (Prompt.of(source) if isinstance(source, str) else source).messages
