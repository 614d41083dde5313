"""Runs blocking work outside the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sobervoice.parallel import ComputeConfig


class ThreadPool:
    """A pool with one thread for each core. Uploads and streams use separate pools, so neither delays the other."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(ComputeConfig().core_count)

    async def run[*Arguments, Result](self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Return `function(*arguments)`, called in one of the pool's threads."""
        return await asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)
