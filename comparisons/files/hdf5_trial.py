"""A script that reads the attributes and the text of an HDF5 file, and is killed if that does not end."""

import signal
import sys
from contextlib import suppress

import h5py

# For each group or variable. A sound one takes a millisecond, and a microsecond for each text in it.
_CPU_SECONDS, _CPU_SECONDS_PER_TEXT = 3.0, 2e-5


def _read(_: str, item: h5py.Group | h5py.Dataset) -> None:
    texts = (item.size or 0) if isinstance(item, h5py.Dataset) and item.dtype.hasobject else 0
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS + texts * _CPU_SECONDS_PER_TEXT)
    # An ordinary error is for the real reading to report.
    for name in item.attrs:
        with suppress(Exception):
            item.attrs[name]
    if texts:
        with suppress(Exception):
            item[...]


if __name__ == "__main__":
    with h5py.File(sys.argv[1]) as file:
        _read("/", file)
        file.visititems(_read)
