"""Does several things at once, on threads that never hold up the exit."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from farm.system.threads import in_background

Item = TypeVar("Item")
Result = TypeVar("Result")


def fan_out(work: Callable[[Item], Result], items: Iterable[Item], at_once: int) -> list[Future[Result]]:
    """Starts `work` on each item in turn, without waiting. An item whose future is cancelled is skipped."""
    jobs: list[tuple[Item, Future[Result]]] = [(item, Future()) for item in items]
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
) -> list[Result]:
    """Their results, or the first error once all have ended. `on_failure` should make the others end soon."""
    errors: list[BaseException] = []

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
