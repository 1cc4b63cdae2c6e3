"""Overlap reading and writing with computation."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from bayesnb._utils.parallel import get_thread_count


def prefetch_items[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yield `items`, none of which is None, while a thread produces the next one.

    An exception is raised where its item would be yielded. Closing waits for the thread.
    """
    if get_thread_count() == 1:
        yield from items
        return
    with ThreadPoolExecutor(1, thread_name_prefix="bayesnb-reader") as executor:
        pending = executor.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = executor.submit(next, items, None)
            yield item


@contextmanager
def defer_calls[Item, Result](
    function: Callable[[Item], Result], consume_result: Callable[[Result], object]
) -> Iterator[Callable[[Item], None]]:
    """Yield a callable that starts `function` in a thread, and consumes the previous result.

    The last result is consumed when the context ends without an exception.
    """
    pending: list[Future[Result]] = []

    def submit_item(item: Item) -> None:
        if get_thread_count() == 1:
            consume_result(function(item))
            return
        pending.append(executor.submit(function, item))
        if len(pending) > 1:
            consume_result(pending.pop(0).result())

    with ThreadPoolExecutor(1, thread_name_prefix="bayesnb-writer") as executor:
        yield submit_item
        if pending:
            consume_result(pending.pop().result())
