"""Chat templates, each with the habits of one family of real ones."""

# Any role is shown, tool calls are silently ignored, and a line break follows the end of each turn.
SIMPLE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{{ '\\n' }}{% endif %}"
)

# Writes its own BOS, trims, prints the date, and shows tool calls in place of the turn's text.
DATED = (
    "{{ bos_token }}Today is {{ strftime_now('%d %b %Y') }}.{{ '\\n' }}"
    "{% for m in messages %}<|start|>{{ m.role }}{{ '\\n\\n' }}"
    "{% if m.tool_calls %}{{ m.tool_calls[0].function | tojson }}{% else %}{{ m.content | trim }}{% endif %}"
    "<|end|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant{{ '\\n\\n' }}{% endif %}"
)

# Refuses anything but user and assistant in strict alternation.
STRICT = (
    "{{ bos_token }}{% for m in messages %}"
    "{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('turns must alternate') }}{% endif %}"
    "<|start|>{{ m.role }}\n{{ m.content | trim }}<|end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{{ '\\n' }}{% endif %}"
)

# Drops system and tool turns without a word.
FORGETFUL = (
    "{% for m in messages %}{% if m.role in ['user', 'assistant'] %}[{{ m.role }}] {{ m.content }} <|end|>{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)

# Gives only the latest reply a thinking block, takes text before </think> for reasoning, and knows tools.
THINKING = (
    "{% for m in messages %}<|start|>{{ m.role }}{{ '\\n' }}"
    "{% if m.role == 'assistant' and loop.last %}<think>\n{{ m.reasoning_content or '' }}\n</think>{{ '\\n\\n' }}"
    "{% endif %}{{ m.content.split('</think>')[-1] }}"
    "{% for call in m.tool_calls or [] %}CALL {{ call.function.name }} {{ call.function.arguments | tojson }}"
    "{% endfor %}<|end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{{ '\\n' }}"
    "{% if enable_thinking is false %}<think>\n\n</think>{{ '\\n\\n' }}{% endif %}{% endif %}"
)

# Opens a thinking block whatever it is told.
ALWAYS_THINKING = SIMPLE + "{% if add_generation_prompt %}<think>{{ '\\n' }}{% endif %}"

TEMPLATES = {
    "simple": SIMPLE,
    "dated": DATED,
    "strict": STRICT,
    "forgetful": FORGETFUL,
    "thinking": THINKING,
    "always-thinking": ALWAYS_THINKING,
    "none": None,
}
