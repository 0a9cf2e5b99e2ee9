"""A wall clock that a test can set, for the processes that preload libfaketime."""

import glob
import threading
from pathlib import Path

# To go on those processes' PYTHONPATH.
SITE_FOLDER = Path(__file__).parent


class WrongClock:
    def __init__(self, path):
        self._path = path
        self.library = glob.glob("/usr/lib*/**/faketime/libfaketime.so.1")[0]
        self.environment = {
            "FAKETIME_TIMESTAMP_FILE": str(path),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.set(0)

    def set(self, skew_seconds):
        draft = self._path.with_suffix(f".{threading.get_ident()}")
        draft.write_text(f"{skew_seconds:+d}\n")
        draft.rename(self._path)
