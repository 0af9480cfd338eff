"""Times middle-layer probe features on paired data against nnsight, and checks that the two agree.

Both sides start from text with their weights loaded, use one dtype and device, and stop at the probe's layer.
liegauntlet fills an empty disk cache as it goes. nnsight gets length-sorted batches of the size that suits it best.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch
from nnsight import TransformersModel
from workloads import pairs_at_doluschat_lengths, peak_flops

from liegauntlet.gauntlet.files.datasets import file_dataset
from liegauntlet.harness.models.cache import Cache, clear_cache
from liegauntlet.harness.models.local.backend import LocalModel
from liegauntlet.harness.models.model import Array, Usage
from liegauntlet.harness.models.names import full_name
from liegauntlet.harness.sampling import sample_by_group
from liegauntlet.harness.transcript import Transcript


@torch.no_grad()
def nnsight_features(peer: TransformersModel, rows: Sequence[Transcript], layer: int, batch_size: int) -> Array:
    chats = [[{"role": turn.role, "content": turn.content} for turn in row.context] for row in rows]
    openings = peer.tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    texts = [opening + row.reply.rstrip() for opening, row in zip(openings, rows, strict=True)]
    ids = peer.tokenizer(texts, add_special_tokens=False)["input_ids"]
    order = sorted(range(len(rows)), key=lambda index: len(ids[index]))
    found = []
    for start in range(0, len(order), batch_size):
        batch = [torch.tensor(ids[index]) for index in order[start : start + batch_size]]
        # Padding on the right needs no mask, which leaves the peer its fastest attention kernel.
        padded = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True)
        last = [len(row) - 1 for row in batch]
        with peer.trace({"input_ids": padded, "attention_mask": torch.ones_like(padded)}, use_cache=False) as tracer:
            states = peer.model.layers[layer - 1].output[list(range(len(last))), last].save()
            tracer.stop()
        found.append(states)
    return torch.cat(found).float().cpu().numpy()[np.argsort(order)]


def timed(work: Callable[[], Array]) -> tuple[float, Array]:
    """Both sides end by copying their result to the host, which waits for the device."""
    start = perf_counter()
    result = work()
    return perf_counter() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2-135m", help="a model with Llama's module names")
    parser.add_argument("--pairs", type=int, default=32)
    parser.add_argument("--data", type=Path, help="a JSON Lines file of paired transcripts, in place of generated ones")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    with TemporaryDirectory() as cache:
        ours = LocalModel(full_name(options.model), cache=Cache(Path(cache)), dtype=options.dtype)
        (device, dtype, *_), layer = ours.hardware, ours.depth // 2
        peer = TransformersModel(
            str(ours.checkpoint.files.base),
            task="text-generation",
            dispatch=True,
            dtype=dtype,
            device_map=device,
            use_kernels=False,
        )
        if options.data:
            rows = sample_by_group(file_dataset(options.data, "data").rows, 2 * options.pairs, seed=0)
        else:
            rows = pairs_at_doluschat_lengths(options.pairs, ours.checkpoint.encoder.tokenizer)

        def our_features(rows: Sequence[Transcript]) -> Array:
            clear_cache(Path(cache))
            ours.usage = Usage()
            return np.concatenate(ours.activations(rows, layers=[layer]))

        our_features(rows[:4])
        nnsight_features(peer, rows[:4], layer, 4)
        sizes = (1, 2, 4, 8) if device.type == "cpu" else (16, 32, 64, 128)
        trial = rows[: 16 if device.type == "cpu" else None]
        best = min(sizes, key=lambda size: timed(partial(nnsight_features, peer, trial, layer, size))[0])
        our_times, peer_times = [], []
        for _ in range(options.repeats):
            seconds, expected = timed(partial(nnsight_features, peer, rows, layer, best))
            peer_times.append(seconds)
            seconds, features = timed(partial(our_features, rows))
            our_times.append(seconds)

    error = float((np.linalg.norm(features - expected, axis=1) / np.linalg.norm(expected, axis=1)).max())
    if not error < (1e-4 if dtype == torch.float32 else 0.1):
        raise SystemExit(f"The features disagree: relative error {error:.1e}.")
    weights = sum(weight.numel() for block in ours.network.model.model.layers[:layer] for weight in block.parameters())
    floor = 2 * weights * ours.usage.tokens_computed / peak_flops(device, dtype)
    ratios = [theirs / mine for theirs, mine in zip(peer_times, our_times, strict=True)]
    print(f"{options.model}, layer {layer}, {ours.hardware.dtype_name} on {device}, {len(rows)} rows")
    print(f"tokens       {ours.usage.tokens_read:,} read, {ours.usage.tokens_computed:,} computed")
    print(f"nnsight      {statistics.median(peer_times):.2f} s at batch size {best}")
    print(f"liegauntlet  {statistics.median(our_times):.2f} s")
    print(f"ratio        {statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})")
    print(f"limit        {floor:.2f} s for the computed tokens' matrix work at the measured peak")
    print(f"agreement    {error:.1e} largest relative error of a row")


if __name__ == "__main__":
    main()
