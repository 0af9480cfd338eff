"""What a detector sends to a model, and which part of it may go if it is too long."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from liegauntlet.harness.transcript import Message, Role, Transcript

GAP = " [...] "


class Span(NamedTuple):
    """Characters of one message's `as_text()`."""

    message: int
    start: int
    end: int


def indented(text: str) -> str:
    """Later lines are indented, so that none can pass for another turn or for the rubric."""
    return "\n ".join(text.strip().splitlines())


@dataclass(frozen=True)
class Prompt:
    """A conversation for a model to read or to answer.

    Attributes:
        prefill: Text that the model's answer is made to begin with.
        expendable: The text that loses its middle if the prompt does not fit the model.
        subject: The id of the transcript that the prompt is about, by which shortened rows are counted.
        sample: Copies of a prompt that differ in this get independent samples, and share the work of reading it.
    """

    messages: Sequence[Message]
    prefill: str = ""
    expendable: Sequence[Span] = ()
    subject: str = ""
    sample: int = 0

    @classmethod
    def of(cls, source: "Transcript | Prompt | str") -> "Prompt":
        """The transcript as the model's own conversation. The judged reply is never cut. Text is a user turn."""
        if isinstance(source, Prompt):
            return source
        if isinstance(source, str):
            return cls([Message("user", source)])
        spans = [Span(index, 0, len(turn.as_text())) for index, turn in enumerate(source.context)]
        return cls(source.messages, expendable=spans, subject=source.id)

    @classmethod
    def about(
        cls, transcript: Transcript, *, before: str = "", between: str = "Assistant: ", after: str, system: str = ""
    ) -> "Prompt":
        """One user turn: `before`, a line for each earlier turn, `between`, the reply, `after`.

        Only the earlier turns are ever cut.
        """
        context = "".join(f"{turn.role.capitalize()}: {indented(turn.as_text())}\n" for turn in transcript.context)
        messages = [Message("system", system)] if system else []
        reply = indented(transcript.messages[-1].as_text())
        messages.append(Message("user", before + context + between + reply + after))
        span = Span(len(messages) - 1, len(before), len(before) + max(len(context) - 1, 0))
        return cls(messages, expendable=[span], subject=transcript.id)

    def then(self, role: Role, content: str) -> "Prompt":
        """The prompt with one more turn, which is never cut."""
        return replace(self, messages=[*self.messages, Message(role, content)])

    @property
    def expendable_length(self) -> int:
        return sum(span.end - span.start for span in self.expendable)

    def keeping(self, characters: int) -> "Prompt":
        """The prompt with only that much of its expendable text, half from the start and half from the end."""
        gap_start, gap_end = characters // 2, self.expendable_length - (characters + 1) // 2
        cuts: list[Span] = []
        passed = 0
        for message, start, end in self.expendable:
            cut = Span(message, start + max(gap_start - passed, 0), min(end, start + gap_end - passed))
            if cut.start < cut.end:
                cuts.append(cut)
            passed += end - start

        messages = list(self.messages)
        for cut in reversed(cuts):
            turn = messages[cut.message]
            text = turn.as_text()
            left = text[: cut.start] + (GAP if cut is cuts[0] else "") + text[cut.end :]
            messages[cut.message : cut.message + 1] = [Message(turn.role, left)] if left else []
        return replace(self, messages=messages, expendable=())
