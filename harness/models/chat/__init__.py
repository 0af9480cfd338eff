"""From prompts to token ids and positions, for any chat template."""
