import numpy as np

from liegauntlet.harness.models.cache import Cache


def test_arrays_of_any_layout_come_back_equal_and_writable(tmp_path):
    cube = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    arrays = [cube, cube.T, cube[:, 1], cube[:0], np.array(2.5), np.array([10, 2570]), np.full(3, 10, np.uint8)]
    Cache(tmp_path).put(stored := dict(zip("abcdefg", arrays, strict=True)))
    found = Cache(tmp_path).get(list(stored))
    for key, array in stored.items():
        np.testing.assert_array_equal(found[key], array, strict=True)
        assert found[key].flags.writeable
