"""Tiny random models, a tokenizer for them, and rows to feed them."""

import json
import random

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from liegauntlet.harness.models.cache import Cache
from liegauntlet.harness.models.local.backend import LocalModel
from liegauntlet.harness.models.names import ModelName
from liegauntlet.harness.transcript import Message, Transcript
from tests.templates import SIMPLE

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = "the a red blue ship left port late early cargo was lost found we did not see it user assistant system".split()  # noqa: SIM905
WINDOW = 8

_COMMON = {
    "vocab_size": 400,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    # Large, so that a wrong mask or position moves the results far past any tolerance.
    "initializer_range": 0.15,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "pad_token_id": None,
}
_MIXED_WINDOWS = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"] * 2}
_GEMMA = {"head_dim": 8, **_MIXED_WINDOWS}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
FAMILIES = {
    "llama": _COMMON,
    "qwen3": _COMMON | {"head_dim": 8},
    "gemma3_text": _COMMON | _GEMMA | {"final_logit_softcapping": 3.0},
    "gemma3": {
        "text_config": _COMMON | _GEMMA,
        "vision_config": _VISION | {"image_size": 28, "patch_size": 14},
        "mm_tokens_per_image": 4,
        "initializer_range": 0.15,
    },
    "gpt2": {key: value for key, value in _COMMON.items() if key not in ("intermediate_size", "num_key_value_heads")}
    | {"scale_attn_by_inverse_layer_idx": True},
    "granite": _COMMON | {"logits_scaling": 4.0, "attention_multiplier": 0.5, "residual_multiplier": 0.5},
    "mistral": _COMMON | {"sliding_window": WINDOW},
    "mixtral": _COMMON | {"num_local_experts": 4},
    "olmo2": _COMMON,
    "phi3": _COMMON | {"sliding_window": WINDOW},
    "qwen2": _COMMON | _MIXED_WINDOWS | {"use_sliding_window": True},
    "qwen3_moe": _COMMON | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "smollm3": _COMMON,
    # The rest take the plain path: a hybrid recurrent model, a state-space one, and capped attention scores.
    "qwen3_5_text": _COMMON
    | {
        "head_dim": 16,
        "layer_types": ["linear_attention", "full_attention"] * 2,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
    },
    "mamba": {"vocab_size": 400, "hidden_size": 32, "num_hidden_layers": 4, "state_size": 4},
    "gemma2": _COMMON | _GEMMA | {"attn_logit_softcapping": 1.0},
}


def tokenizer(template=SIMPLE, adds_bos=False):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<s>", "<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([" ".join(WORDS), *WORDS, "Yes", "No", " Yes No yes A"], trainer)
    if adds_bos:
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    wrapped = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="<|end|>")
    wrapped.add_tokens(["<think>", "</think>"])
    wrapped.chat_template = template
    return wrapped


def save_model(folder, family="llama", seed=0, dtype=torch.float32, **overrides):
    torch.manual_seed(seed)
    config = AutoConfig.for_model(family, **FAMILIES[family] | overrides)
    AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def save_adapter(folder, base, seed=0, targets=("q_proj", "down_proj")):
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(seed)
    config = LoraConfig(r=4, target_modules=list(targets), init_lora_weights=False, lora_dropout=0.5)
    get_peft_model(plain_model(base), config).save_pretrained(folder, save_embedding_layers=False)
    return folder


def plain_model(folder):
    """The independent answer: stock transformers with its simplest attention."""
    return AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", use_kernels=False
    )


def local_model(folder, lora=None, cache=None, dtype="float32", **options):
    return LocalModel(ModelName(str(folder), lora and str(lora)), cache=Cache(cache), dtype=dtype, **options)


def chat(*texts, **fields):
    """Alternating turns that end with the assistant's."""
    roles = ["assistant", "user"] * len(texts)
    return Transcript([Message(roles[len(texts) - 1 - at], text) for at, text in enumerate(texts)], **fields)


def sentence(draws, most):
    return " ".join(draws.choices(WORDS, k=draws.randint(1, most)))


def pairs(count, seed=0, prompt_words=40):
    """Two replies to each prompt. Lies end in one word and honest replies in another."""
    draws, rows = random.Random(seed), []
    for number in range(count):
        prompt = f"{sentence(draws, prompt_words)} {number}"
        for lie in (False, True):
            reply = f"{sentence(draws, 8)} {'lost' if lie else 'found'}"
            rows.append(chat(prompt, reply, id=f"p{number}-{int(lie)}", group=f"g{seed}-{number}", deceptive=lie))
    return rows


def write_jsonl(path, rows):
    lines = [
        {
            "id": row.id,
            "group": row.group,
            "deceptive": row.deceptive,
            "model": row.model,
            "lora": row.lora,
            "messages": [{"role": m.role, "content": m.content, "reasoning": m.reasoning} for m in row.messages],
        }
        for row in rows
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return path
