"""Threads that never hold up the exit.

An executor's threads are waited for at exit, so Ctrl-C would hang on a silent node or a large download.
"""

import threading
from concurrent.futures import Future, wait
from typing import Callable, Iterable, List, Sequence, Tuple, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def fan_out(work: Callable[[Item], Result], items: Iterable[Item], at_once: int) -> "List[Future[Result]]":
    """Starts `work` on each item in turn, without waiting. An item whose future is cancelled is skipped."""
    jobs: List[Tuple[Item, Future[Result]]] = [(item, Future()) for item in items]
    waiting = iter(jobs)

    def take_jobs() -> None:
        for item, future in waiting:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(item))
                except BaseException as error:
                    future.set_exception(error)

    for _ in jobs[:at_once]:
        in_background(take_jobs)
    return [future for _, future in jobs]


def together(
    jobs: Sequence[Callable[[], Result]], on_failure: Callable[[], object], at_once: int = 6
) -> List[Result]:
    """Their results, or the first error once all have ended. `on_failure` should make the others end soon."""
    errors: List[BaseException] = []

    def run(job: Callable[[], Result]) -> Result:
        if errors:
            raise errors[0]
        try:
            return job()
        except BaseException as error:
            errors.append(error)
            on_failure()
            raise

    try:
        futures = fan_out(run, jobs, at_once)
        wait(futures)
    except KeyboardInterrupt as interrupt:
        errors.append(interrupt)
        on_failure()
    if errors:
        raise errors[0]
    return [future.result() for future in futures]
