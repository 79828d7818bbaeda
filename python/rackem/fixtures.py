"""What pytest finds once the package is installed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from .labs import Lab


@pytest.fixture
def rackem_lab() -> Iterator[Callable[..., Lab]]:
    """Takes the arguments of `Lab`, and gives a lab that is up until the test ends."""
    with ExitStack() as labs:
        yield lambda *arguments, **keys: labs.enter_context(Lab(*arguments, **keys))
