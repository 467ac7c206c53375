"""Shielding our own work from the modes that the user's program has put torch in."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def plain_torch() -> Iterator[None]:
    """Make new tensors on the CPU, and allow autograd, within the block. It serves as a decorator too."""
    torch = sys.modules.get("torch")  # if it has not been imported, nobody has changed its modes
    with ExitStack() as modes:
        if torch and torch.get_default_device().type != "cpu":  # this slows every operation, so only if need be
            modes.enter_context(torch.device("cpu"))
        if torch and torch.is_inference_mode_enabled():
            modes.enter_context(torch.inference_mode(False))
        yield
