"""Python loads this into each disturbed process. It shifts the wall clock by the seconds that a file holds."""

import mmap
import os
import struct
import time

with open(os.environ["SOAK_CLOCK"], "rb") as file:  # noqa: PTH123
    _shift = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
_true_ns = time.time_ns
time.time_ns = lambda: _true_ns() + struct.unpack("q", _shift)[0] * 10**9
time.time = lambda: time.time_ns() / 10**9
