"""What a model's configuration says about how it can be run."""

from typing import Any

# Tokens of these models meet only in standard attention, full or windowed, which a prefix tree reproduces exactly.
# The parity tests run every one. Any other model, recurrent and hybrid ones among them, runs as plain padded rows.
TREE_FAMILIES = (
    "gemma3",
    "gemma3_text",
    "gpt2",
    "granite",
    "llama",
    "mistral",
    "mixtral",
    "olmo2",
    "phi3",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "smollm3",
)
_WINDOW_IF_UNSTATED = 32_768


def shares_prefixes(config: Any) -> bool:
    text = config.get_text_config()
    causal = getattr(text, "is_causal", True) and not getattr(text, "use_bidirectional_attention", False)
    return config.model_type in TREE_FAMILIES and causal and not getattr(text, "reorder_and_upcast_attn", False)


def numbers_per_token(config: Any) -> int:
    """In the keys and values of all layers."""
    text = config.get_text_config()
    width = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    return 2 * text.num_hidden_layers * getattr(text, "num_key_value_heads", text.num_attention_heads) * width


def context_window(config: Any) -> int:
    text = config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this length such a model changes its positions for the whole batch, short rows included.
        return rope["original_max_position_embeddings"]
    return getattr(text, "max_position_embeddings", None) or _WINDOW_IF_UNSTATED
