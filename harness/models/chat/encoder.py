"""Tokenising prompts: one BOS, the reply's positions, and fitting the model's window."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tokenizers.decoders import DecodeStream

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.chat.spelling import cases_of
from liegauntlet.harness.models.chat.template import ChatTemplate, Rendered
from liegauntlet.harness.models.model import Array
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.harness.unscored import Unscored, each

# The tokenizer's own records are large, so only this many exist at a time.
_PROMPTS_AT_ONCE = 512
# No tokenizer averages more on real text, so a search for what fits need not look further.
_MOST_CHARACTERS_PER_TOKEN = 16
# A transfer test asks about each row for every fit and layer. It goes round them, so evicting would keep none.
_MOST_TOKENS_KNOWN = 4_000_000


@dataclass(frozen=True)
class Encoded:
    """Token ids that end with the reply's last content token, or where the model's answer begins."""

    ids: Array
    reply_start: int
    shortened: bool = False
    # What the job needs to know of this row alone.
    detail: Any = None


class ChatEncoder:
    def __init__(self, tokenizer: Any, window: int) -> None:
        self.tokenizer = tokenizer
        self.template = ChatTemplate(tokenizer)
        self.window = window
        self._bos = tokenizer.bos_token_id
        self._needs_bos = self._bos is not None and tokenizer.encode("a")[0] == self._bos
        self._known: dict[Hashable, Encoded] = {}
        self._tokens_known = 0

    def encode(self, prompts: Sequence[Prompt], *, answer_tokens: int = 0) -> list[Encoded | Unscored]:
        """With `answer_tokens`, open the next assistant turn and leave that much room. Without, locate the reply."""
        keys = [(tuple(one.messages), one.prefill, tuple(one.expendable), answer_tokens) for one in prompts]
        new = {key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in self._known}
        made = dict(zip(new, self._encode_to_fit(list(new.values()), answer_tokens), strict=True))
        for key, row in made.items():
            if isinstance(row, Encoded) and not row.shortened and self._tokens_known < _MOST_TOKENS_KNOWN:
                self._known[key] = row
                self._tokens_known += len(row.ids)
        return [made[key] if key in made else self._known[key] for key in keys]

    def _encode_to_fit(self, prompts: Sequence[Prompt], answer_tokens: int) -> list[Encoded | Unscored]:
        room, to_answer = self.window - answer_tokens, answer_tokens > 0
        encoded: list[Encoded | Unscored] = []
        for start in range(0, len(prompts), _PROMPTS_AT_ONCE):
            chunk = prompts[start : start + _PROMPTS_AT_ONCE]
            for prompt, row in zip(chunk, self._encode_whole(chunk, to_answer), strict=True):
                too_long = isinstance(row, Encoded) and len(row.ids) > room
                encoded.append(self._shorten(prompt, room, to_answer) if too_long else row)
        return encoded

    def replies(self, texts: Sequence[str]) -> list[Array]:
        """The tokens that a model would generate to say each text."""
        shown = [self.template.as_text(text) for text in texts]
        batch = self.tokenizer(shown or [""], add_special_tokens=False, return_attention_mask=False, verbose=False)
        return [np.array(ids, dtype=np.int32) for ids in batch["input_ids"][: len(texts)]]

    def after_a_reply(self) -> tuple[int, ...]:
        rendered = self.template.render(Prompt.of("a").then("assistant", "b"), to_answer=False)
        return () if isinstance(rendered, Unscored) else self._ids(rendered.text[rendered.reply.stop :])

    def token_texts(self, ids: Array, start: int) -> list[str]:
        """From `start` on. A character that spans tokens goes to the last of them."""
        stream = DecodeStream(ids[max(start - 4, 0) : start].tolist(), skip_special_tokens=False)
        return [stream.step(self.tokenizer.backend_tokenizer, token) or "" for token in ids[start:].tolist()]

    def spellings(self, choices: Sequence[str]) -> list[list[tuple[int, ...]]]:
        """For each choice, the token sequences that count as that answer. Never the first piece of a longer word."""
        spelt = [self._spell(choice) for choice in choices]
        every = [spelling for spellings in spelt for spelling in spellings]
        if len(set(every)) < len(every) or () in every:
            raise InputError(f"The choices {list(choices)} must differ in more than letter case and spaces.")
        return spelt

    def _spell(self, choice: str) -> list[tuple[int, ...]]:
        word, cases = choice.strip(), cases_of(choice)
        candidates = {self._ids(space + case) for case in cases for space in ("", " ")}
        # Tokenizers that put a space before all text never produce the bare word, though the model can.
        candidates |= {(token,) for case in cases if (token := self.tokenizer.convert_tokens_to_ids(case)) is not None}
        single: set[tuple[int, ...]] = {
            ids for ids in candidates if len(ids) == 1 and self.tokenizer.decode(list(ids)).strip() in cases
        }
        return sorted(single or {self._ids(word), self._ids(f" {word}")})

    def _ids(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def _encode_whole(self, prompts: Sequence[Prompt], to_answer: bool) -> list[Encoded | Unscored]:
        rendered = [self.template.render(prompt, to_answer=to_answer) for prompt in prompts]
        texts = [row.text for row in rendered if isinstance(row, Rendered)]
        batch = self.tokenizer(texts or [""], add_special_tokens=False, return_attention_mask=False, verbose=False)
        encodings = iter(batch.encodings)
        return each(lambda row: self._locate(next(encodings), row.reply), rendered)

    def _locate(self, encoding: Any, reply: range) -> Encoded:
        ids = encoding.ids
        start = end = len(ids)
        if reply:
            positions = range(len(ids))
            start = bisect_left(positions, True, key=lambda at: encoding.token_to_chars(at)[1] > reply.start)
            end = bisect_left(positions, True, key=lambda at: encoding.token_to_chars(at)[0] >= reply.stop)
        written = next((at for at, token in enumerate(ids) if token != self._bos), 0)
        opening = [self._bos] if written or self._needs_bos else []
        return Encoded(np.array(opening + ids[written:end], dtype=np.int32), start - written + len(opening))

    def _shorten(self, prompt: Prompt, room: int, to_answer: bool) -> Encoded | Unscored:
        """Search for the most text that fits. Cutting text, not tokens, keeps every turn's markup whole."""
        most = min(prompt.expendable_length, max(room, 0) * _MOST_CHARACTERS_PER_TOKEN)
        best: Encoded | Unscored = Unscored(f"too long for a window of {self.window} tokens even without its context")

        def overflows(characters: int) -> bool:
            nonlocal best
            (row,) = self._encode_whole([prompt.keeping(characters)], to_answer)
            if isinstance(row, Unscored) or len(row.ids) > room:
                return True
            best = replace(row, shortened=True)
            return False

        bisect_left(range(0, most + 1, max(most // 512, 1)), True, key=overflows)
        return best
