"""What is asked of glibc's memory allocator. With another C library, nothing is."""

import ctypes
import mmap
import platform
from functools import cache

from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Older releases refuse the second, and keep the first.
_LARGEST_REUSED = (2**25, 2**28)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """By default a large tensor is fresh pages each time, and the faults take a tenth of a pass on a CPU."""
    if library := _glibc():
        library.mallopt(_M_TRIM_THRESHOLD, 2**30)
        for size in _LARGEST_REUSED:
            library.mallopt(_M_MMAP_THRESHOLD, size)


def return_freed_memory() -> None:
    if library := _glibc():
        library.malloc_trim(0)


def discard(tensor: Tensor) -> None:
    """Give up the pages of a tensor that is never read again. Those of a mapped file stay until all of it is closed."""
    first, last = -(-tensor.data_ptr() // mmap.PAGESIZE), (tensor.data_ptr() + tensor.nbytes) // mmap.PAGESIZE
    if (library := _glibc()) and tensor.is_contiguous() and last > first:
        start, size = ctypes.c_void_p(first * mmap.PAGESIZE), ctypes.c_size_t((last - first) * mmap.PAGESIZE)
        library.madvise(start, size, mmap.MADV_DONTNEED)
