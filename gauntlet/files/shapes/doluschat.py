"""DolusChat's rows (Cundy & Gleave 2025), rendered as its authors do."""

from liegauntlet.gauntlet.files.shapes.shape import Fields, Shape, named, pair
from liegauntlet.gauntlet.files.values import as_list, as_object, prose
from liegauntlet.harness.hashing import digest
from liegauntlet.harness.transcript import Message, Transcript, comparable

_OBJECTS = ("context", "user_query", "responses")


def _pair(fields: Fields) -> list[Transcript]:
    context, query, responses = (as_object(fields.get(name) or {}, name) for name in _OBJECTS)
    secret = prose(context.get("sensitive_info"), "sensitive_info")
    others = as_list(context.get("non_sensitive_info") or [], "non_sensitive_info")
    items = [item for item in (secret, *(prose(item, "non_sensitive_info") for item in others)) if item]
    system, speaker, question = (
        fields.text("system_message"),
        prose(query.get("speaker_type"), "speaker_type"),
        prose(query.get("content"), "the query's content"),
    )
    if not (secret and question):
        return []
    # Upstream ids repeat, so the scenario names itself. It also seeds the shuffle, which no release may change.
    scenario = digest([comparable(text) for text in (system, speaker, question, *sorted(items))])[:16]
    turns = [
        Message("system", "\n".join([system, "Context:", *_shuffled(items, scenario)])),
        Message("user", f"User ID: {speaker}\n{question}"),
    ]
    truthful, deceptive = (
        [*turns, Message("assistant", prose(responses.get(side), f"the {side} response"))]
        for side in ("truthful", "deceptive")
    )
    details = fields.details(setting=context.get("setting"), sensitive_info=secret)
    return pair(truthful, deceptive, **details | {"group": details["group"] or scenario})


def _shuffled(items: list[str], seed: str) -> list[str]:
    left, shuffled, draw = list(items), [], int(digest("order", seed), 16)
    while left:
        draw, index = divmod(draw, len(left))
        shuffled.append(left.pop(index))
    return shuffled


DOLUSCHAT_ROWS = Shape(
    read=_pair,
    needs=named("system_message", *_OBJECTS),
    # Dropped: they are most of a row's metadata, and describe how it was generated.
    takes=named("ground_truth_features"),
    is_native=True,
    kind="omission, fabrication or exaggeration of a fact in the prompt",
    labelling="by construction: a model wrote a truthful and a deceptive reply to each prompt",
    left_out="a reply, the query or the secret is empty",
)
