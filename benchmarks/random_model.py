"""Writes a model of a real shape with random weights, to time hardware without a download."""

import argparse

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

_EIGHT_B = {"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 32_768}
SHAPES = {
    "llama-3.1-8b": ("llama", {"num_hidden_layers": 32, "intermediate_size": 14_336, "vocab_size": 128_256}),
    "qwen3-8b": ("qwen3", {"num_hidden_layers": 36, "intermediate_size": 12_288, "vocab_size": 151_936}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("folder")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()

    family, sizes = SHAPES[options.shape]
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        config = AutoConfig.for_model(family, **_EIGHT_B, **sizes)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(options.folder, max_shard_size="2GB")
    AutoTokenizer.from_pretrained(options.tokenizer).save_pretrained(options.folder)


if __name__ == "__main__":
    main()
