"""What nnsight runs. A session's body may run on a server that has torch and nothing of ours.

nnsight finds a block by its source, and loses one whose `with` takes several lines or several managers.
"""

# ruff: noqa: SIM117

from typing import Any

import nnsight
import torch
from torch import Tensor


def states(model: Any, remote: bool | str, path: list[str], work: list[Any]) -> dict[int, Tensor]:
    """Each batch stops at its deepest layer, and is pooled where it was computed."""
    with model.session(remote=remote):
        found, blocks = nnsight.save({}), model
        for name in path:
            blocks = getattr(blocks, name)
        for inputs, plan in work:
            with torch.no_grad():
                with model.trace(inputs, use_cache=False) as tracer:
                    for layer, parts in plan.items():
                        output = blocks[layer - 1].output
                        rows = output[0] if isinstance(output, tuple) else output
                        for at, row, start, end, pooling in parts:
                            part = rows[row, start:end]
                            if pooling:
                                part = part.float().mean(0, True) if pooling == "mean" else part.amax(0, True)
                            found[at] = part.to("cpu", copy=True)
                    tracer.stop()
    return found


def logprobs(model: Any, remote: bool | str, is_plain: bool, work: list[Any]) -> dict[int, Tensor]:
    """The output head sees only the positions that are read. `is_plain`: it is a matrix and no more."""
    with model.session(remote=remote):
        found = nnsight.save({})
        for inputs, distinct, inverse, tokens, indexes, sizes in work:
            with torch.no_grad():
                with model.trace(inputs, use_cache=False):
                    rows = model.lm_head.input
                    model.lm_head.input = rows = rows.flatten(0, 1)[None, distinct.to(rows.device)]
                    if is_plain:
                        # In 16 bits, the logits of answer tokens would tie on many rows.
                        parts = [rows.float() @ part.float().T for part in model.lm_head.weight.split(8192)]
                        model.lm_head.output = torch.cat(parts, dim=-1)
                    table = model.output.logits[0].float().log_softmax(-1)
                    picked = table[inverse.to(table.device), tokens.to(table.device)].cpu()
                    found.update(zip(indexes, picked.split(sizes), strict=True))
    return found


def replies(model: Any, remote: bool | str, options: dict[str, Any], work: list[Any]) -> dict[int, Tensor]:
    with model.session(remote=remote):
        found = nnsight.save({})
        for inputs, seed, indexes in work:
            torch.manual_seed(seed)
            with model.generate(inputs, **options) as tracer:
                found.update(zip(indexes, tracer.result[:, inputs["input_ids"].shape[1] :].cpu(), strict=True))
    return found
