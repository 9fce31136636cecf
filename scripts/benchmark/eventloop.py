"""This module has the event loop of the model backends and of the open-loop client."""
import asyncio
import select
import selectors


class FineSelector(selectors.EpollSelector):
    """epoll rounds a timeout up to a millisecond, and select() stops at 1,024 descriptors. This
    selector has neither limit, since it waits in select() for the epoll descriptor alone."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0 or select.select([self], [], [], timeout)[0]:
            return super().select(0)
        return []


def new_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(FineSelector())
