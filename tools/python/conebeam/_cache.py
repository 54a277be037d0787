"""What one call of `fdk` leaves on its GPU for the next. It is released after a second unused."""

import atexit
import os
import threading
import time

from ._native import address, call, library

LIMIT_BYTES = 256 << 20
IDLE_SECONDS = 1.0


class Cache:
    """A cone_cache, and a thread that lives only while that may hold something."""

    def __init__(self) -> None:
        self.handle = address()
        call("cone_cache_create", LIMIT_BYTES, self.handle)
        self._expiry = 0.0
        self._forget_thread()
        os.register_at_fork(after_in_child=self._forget_thread)
        atexit.register(self._clear)

    def _forget_thread(self) -> None:
        self._lock = threading.Lock()
        self._is_watched = False

    def _clear(self) -> None:
        with self._lock:  # So that the process does not end while the thread is in the driver.
            library.cone_cache_clear(self.handle)

    def _clear_when_idle(self) -> None:
        while True:
            with self._lock:
                left = self._expiry - time.monotonic()
                if left <= 0:
                    library.cone_cache_clear(self.handle)
                    self._is_watched = False
                    return
            time.sleep(left)

    def clear_later(self) -> None:
        """To be called when a filter that was given the handle may have left something."""
        if library.cone_cache_is_empty(self.handle):
            return
        with self._lock:
            self._expiry = time.monotonic() + IDLE_SECONDS
            if self._is_watched:
                return
            watcher = threading.Thread(target=self._clear_when_idle, name="conebeam", daemon=True)
            try:
                watcher.start()
                self._is_watched = True
            except RuntimeError:  # The interpreter is ending, or has no thread to give.
                library.cone_cache_clear(self.handle)


CACHE = Cache()
