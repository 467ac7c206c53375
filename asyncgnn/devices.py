"""Keeping our own tensors on the CPU, whatever default device the user's program has set."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext


@contextmanager
def cpu_by_default() -> Iterator[None]:
    """Make new tensors on the CPU within the block. It serves as a decorator too."""
    torch = sys.modules.get("torch")  # if it has not been imported, nobody has changed its default
    # torch's own context slows every operation within it, so it is entered only when it is needed.
    with torch.device("cpu") if torch and torch.get_default_device().type != "cpu" else nullcontext():
        yield
