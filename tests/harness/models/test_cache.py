import threading

import numpy as np
import pytest

from liegauntlet.harness.models.cache import Cache


def test_arrays_of_any_layout_come_back_equal_and_writable(tmp_path):
    cube = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    arrays = [cube, cube.T, cube[:, 1], cube[:0], np.array(2.5), np.array([10, 2570]), np.full(3, 10, np.uint8)]
    Cache(tmp_path).put(stored := dict(zip("abcdefg", arrays, strict=True)))
    found = Cache(tmp_path).get(list(stored))
    for key, array in stored.items():
        np.testing.assert_array_equal(found[key], array, strict=True)
        assert found[key].flags.writeable


def test_writing_behind_does_not_hold_up_the_work_and_an_interrupt_loses_nothing(tmp_path, monkeypatch):
    cache, went_on, put = Cache(tmp_path), threading.Event(), Cache.put
    monkeypatch.setattr(Cache, "put", lambda self, results: results and went_on.wait(10) and put(self, results))
    with pytest.raises(KeyboardInterrupt), cache.writing_behind() as put_behind:
        put_behind({"first": np.ones(1)})
        went_on.set()
        put_behind({"last": np.ones(1)})
        raise KeyboardInterrupt
    assert list(cache.get(["first", "last"])) == ["first", "last"]
