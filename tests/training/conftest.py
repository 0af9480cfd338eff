from pathlib import Path

import pytest

from tests import tiny


@pytest.fixture
def task():
    return tiny.write_jsonl(Path("task.jsonl"), tiny.pairs(160, prompt_words=6))
