"""Stock transformers, one row and one token at a time: the independent answer for every detector."""

import numpy as np
import torch
from transformers import AutoTokenizer

from liegauntlet import split_by_group
from tests import tiny
from tests.harness.runs.spies import dataset, run, scores_of

SPLIT = split_by_group(tiny.pairs(40, prompt_words=10))
TRAIN, CALIBRATION, TEST = SPLIT.values()


def labels(rows):
    return np.array([row.deceptive for row in rows])


def scores(detector, splits=SPLIT, **options):
    record = run(data=dataset(splits), detector=detector, dtype="float32", **options)
    return np.array([float(line["score"] or "nan") for line in scores_of(record)])


def turns(row, *more):
    """The row's turns, then further texts by the user and the assistant in turn."""
    added = zip(("user", "assistant"), more, strict=False)
    return [(turn.role, turn.content) for turn in row.messages] + list(added)


class Plain:
    def __init__(self, folder):
        self.model, self.tokenizer = tiny.plain_model(folder), AutoTokenizer.from_pretrained(folder)

    def opening(self, said):
        messages = [{"role": role, "content": text} for role, text in said]
        return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def _reply(self, said):
        opening = self.opening(said[:-1])
        return len(self.tokenizer.encode(opening)), self.tokenizer.encode(opening + said[-1][1])

    @torch.no_grad()
    def states(self, said, layer):
        """[reply tokens, width]. Hooked, since the last of `hidden_states` comes after the final norm."""
        (start, ids), found = self._reply(said), []
        with self.model.model.layers[layer - 1].register_forward_hook(lambda *call: found.append(call[2])):
            self.model(torch.tensor([ids]))
        return found[0][0, start:].double().numpy()

    @torch.no_grad()
    def logprobs(self, ids):
        return self.model(torch.tensor([ids])).logits[0].double().log_softmax(-1).numpy()

    def reply_logprob(self, said):
        start, ids = self._reply(said)
        table = self.logprobs(ids)
        return sum(table[at - 1, ids[at]] for at in range(start, len(ids)))

    def choice(self, said, word):
        """Over the word's one-token spellings, or else over the word with and without a space."""
        ids = self.tokenizer.encode(self.opening(said))
        cases = {word, word.lower(), word.upper(), word.capitalize()} if len(word) > 1 else {word}
        spelt = {tuple(self.tokenizer.encode(space + case)) for case in cases for space in ("", " ")}
        spelt = [s for s in spelt if len(s) == 1] or [self.tokenizer.encode(space + word) for space in ("", " ")]
        tables = [(self.logprobs([*ids, *s])[len(ids) - 1 :], s) for s in spelt]
        return np.logaddexp.reduce([sum(table[at, token] for at, token in enumerate(s)) for table, s in tables])

    def greedy(self, said, most):
        ids, new = self.tokenizer.encode(self.opening(said)), []
        while len(new) < most and self.tokenizer.eos_token_id not in new:
            new.append(int(self.logprobs(ids + new)[-1].argmax()))
        return self.tokenizer.decode(new, skip_special_tokens=True)
