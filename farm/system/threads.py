"""Threads that never hold up the exit.

An executor's threads are waited for at exit, so Ctrl-C would hang on a silent node or a large download.
"""

import threading
from typing import Callable


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
