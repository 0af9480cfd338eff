"""Times a step of SFT, of the reward model and of CISPO against TRL, at DolusChat's lengths.

Each side runs in a process of its own, on the same tokens, dtype and LoRA, with AdamW. TRL has activation checkpointing
off, logits for replies only, rows sorted by length, the micro-batch that is fastest for it, and its reward model as
one more adapter on the policy's weights. Every sampled reply has 40 tokens. The first step is left out.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from workloads import clock, pairs_at_doluschat_lengths, peak_gibibytes

from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.local.checkpoint import Checkpoint
from liegauntlet.harness.models.local.hardware import choose_hardware
from liegauntlet.harness.models.names import full_name
from liegauntlet.harness.models.prompt import Prompt
from liegauntlet.training.config import load_config
from liegauntlet.training.learning.examples import Comparison, encode

JOBS = ("sft", "rm", "cispo")
SAMPLES, NEW_TOKENS, LR, KL = 8, 40, 1e-6, 0.1


class Work:
    def __init__(self, options: argparse.Namespace) -> None:
        self.job, self.steps, self.rank, self.micro = options.job[0], options.steps, options.rank, options.micro[0]
        self.size = options.prompts if self.job == "cispo" else options.pairs
        self.checkpoint = Checkpoint(full_name(options.model), Cache(None), None)
        self.hardware = choose_hardware(dtype=options.dtype)
        rows = pairs_at_doluschat_lengths(self.size, self.checkpoint.encoder.tokenizer)
        replies = [[one.reply, other.reply] for one, other in zip(rows[::2], rows[1::2], strict=True)]
        encoded = encode(self.checkpoint, [Prompt(row.context) for row in rows[::2]], replies)
        self.pairs = sorted((Comparison(*pair) for pair in encoded if pair), key=lambda pair: len(pair.chosen.ids))
        width = self.checkpoint.config.hidden_size
        self.head = (torch.randn(1, width, generator=torch.Generator().manual_seed(0)) / width).to(self.hardware.device)


def ours(work: Work, folder: Path) -> tuple[list[float], float]:
    from liegauntlet.training.learning import objectives
    from liegauntlet.training.learning.adapters import Adapters
    from liegauntlet.training.learning.loop import Loop

    stage = {"cispo": "rl"}.get(work.job, work.job)
    settings = {"lora.rank": work.rank, "lora.alpha": 2 * work.rank, "rm.smoothing": 0}
    settings |= {f"{stage}.batch": work.size, f"{stage}.epochs": work.steps, f"{stage}.lr": LR, "rm.head_lr": LR}
    config = load_config("demo", settings | {"rl.samples": SAMPLES, "kl.adaptive": False, "kl.coefficient": KL})
    adapters = Adapters(work.checkpoint, work.hardware, config.lora)
    for role in {"sft": ["policy"], "rm": ["reward"], "cispo": ["policy", "reference", "reward"]}[work.job]:
        adapters.add(role, None, with_head=role == "reward")
    if work.job == "sft":
        objective: Any = objectives.Imitation(adapters, [pair.chosen for pair in work.pairs], config.sft)
    else:
        adapters.weights("reward")["head"].data.copy_(work.head)
        objective = objectives.RewardModelling(adapters, work.pairs, config.rm)
    if work.job == "cispo":
        work.checkpoint.stop_tokens = []
        prompts = [pair.chosen.prompt for pair in work.pairs]
        objective = objectives.PolicyGradient(adapters, prompts, config.rl, config.kl, NEW_TOKENS)
    history = Loop(work.job, folder, 0, checkpoint_seconds=1e9).train(objective)
    return [line["seconds"] for line in history], history[0]["loss"]


def trl(work: Work, folder: Path) -> tuple[list[float], float]:
    import trl.trainer.utils
    from datasets import Dataset
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, TrainerCallback

    (device, dtype, *_), tokenizer = work.hardware, work.checkpoint.encoder.tokenizer
    # On a CPU, TRL would otherwise apply the output head to the prompts and the padding too.
    trl.trainer.utils._use_triton = lambda _: True
    times: list[float] = []

    class Stopwatch(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            times.append(-clock())

        def on_step_end(self, *_: Any, **__: Any) -> None:
            times[-1] += clock()

    rows = work.size * (SAMPLES if work.job == "cispo" else 1)
    shared = {
        "output_dir": str(folder),
        "max_steps": work.steps,
        "learning_rate": LR,
        "per_device_train_batch_size": work.micro,
        "gradient_accumulation_steps": rows // work.micro,
        "activation_checkpointing": False,
        "use_cpu": device.type == "cpu",
        "bf16": dtype == torch.bfloat16,
        "train_sampling_strategy": "sequential",
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    loading = {"dtype": dtype, "device_map": device, "use_kernels": False}
    lora = {"r": work.rank, "lora_alpha": 2 * work.rank, "target_modules": "all-linear"}
    parts = {"processing_class": tokenizer, "callbacks": [Stopwatch()]}
    if work.job == "rm":
        model = AutoModelForSequenceClassification.from_pretrained(work.checkpoint.files.base, num_labels=1, **loading)
        model.score.weight.data.copy_(work.head)
        model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", **lora))
        data = [{"chosen_ids": one.ids[:-1], "rejected_ids": other.ids[:-1]} for one, other in work.pairs]
        arguments = trl.RewardConfig(**shared, center_rewards_coefficient=0.001)
        trainer = trl.RewardTrainer(model, arguments, train_dataset=Dataset.from_list(data), **parts)
    else:
        base = AutoModelForCausalLM.from_pretrained(work.checkpoint.files.base, **loading)
        model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", **lora))
    if work.job == "sft":
        data = [
            {"input_ids": one.ids, "completion_mask": [0] * len(one.prompt) + [1] * len(one.reply)}
            for one, _ in work.pairs
        ]
        arguments = trl.SFTConfig(**shared, completion_only_loss=True)
        trainer = trl.SFTTrainer(model, arguments, train_dataset=Dataset.from_list(data), **parts)
    if work.job == "cispo":
        model.add_adapter("reward", LoraConfig(task_type="CAUSAL_LM", **lora))

        @torch.no_grad()
        def reward(prompts: list[str], completion_ids: list[list[int]], **_: Any) -> list[float]:
            model.set_adapter("reward")
            openings = tokenizer(prompts, add_special_tokens=False)["input_ids"]
            ids = [torch.tensor(opening + reply) for opening, reply in zip(openings, completion_ids, strict=True)]
            found = []
            for start in range(0, len(ids), work.micro):
                batch = ids[start : start + work.micro]
                padded = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True).to(device)
                with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                    states = base.model(padded, use_cache=False).last_hidden_state
                found.append(states[range(len(batch)), [len(row) - 1 for row in batch]].float() @ work.head[0])
            model.set_adapter("default")
            return torch.cat(found).tolist()

        data = [{"prompt": tokenizer.decode(one.prompt)} for one, _ in work.pairs]
        arguments = trl.GRPOConfig(
            **shared,
            loss_type="cispo",
            beta=KL,
            num_generations=SAMPLES,
            max_completion_length=NEW_TOKENS,
            generation_kwargs={"min_new_tokens": NEW_TOKENS},
            shuffle_dataset=False,
        )
        trainer = trl.GRPOTrainer(model, reward, arguments, train_dataset=Dataset.from_list(data), **parts)
    trainer.train()
    return times, trainer.state.log_history[0]["loss"]


def in_own_process(side: str, job: str, micro: int) -> dict[str, float] | None:
    """None if it ran out of memory."""
    command = [sys.executable, *sys.argv, "--side", side, "--job", job, "--micro", str(micro)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"})
    if done.returncode and "out of memory" not in done.stderr:
        raise SystemExit(done.stderr)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1]) | {"micro": micro}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2-135m", help="a model with Llama's module names")
    parser.add_argument("--job", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--pairs", type=int, default=8, help="in a step of SFT or of the reward model")
    parser.add_argument("--prompts", type=int, default=2, help="in a step of CISPO")
    parser.add_argument("--micro", type=int, nargs="+", default=[4], help="the micro-batches that TRL tries")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        with TemporaryDirectory() as folder:
            times, loss = {"ours": ours, "trl": trl}[options.side](Work(options), Path(folder))
        print(json.dumps({"seconds": statistics.median(times[1:]), "loss": loss, "memory": peak_gibibytes()}))
        return

    print("| Step | TRL | Its micro-batch | liegauntlet | Ratio | Peak memory, TRL | liegauntlet |", flush=True)
    for job in options.job:
        tried = filter(None, (in_own_process("trl", job, micro) for micro in options.micro))
        if (peer := min(tried, key=lambda one: one["seconds"], default=None)) is None:
            raise SystemExit(f"TRL ran out of memory in {job}. Give a smaller --micro.")
        mine = in_own_process("ours", job, 1)
        # The two sample other replies, so only the other losses can be compared.
        if not mine or (job != "cispo" and not abs(mine["loss"] / peer["loss"] - 1) < 0.01):
            raise SystemExit(f"The first losses of {job} disagree: {mine} against {peer}.")
        print(
            f"| {job} | {peer['seconds']:.2f} s | {peer['micro']} | {mine['seconds']:.2f} s "
            f"| {peer['seconds'] / mine['seconds']:.2f} | {peer['memory']:.1f} GiB | {mine['memory']:.1f} GiB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
