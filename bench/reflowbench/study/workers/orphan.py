"""A worker's first act. It imports nothing heavy, so that it holds from the start."""

import os
import signal
import threading
import time
from contextlib import suppress

import psutil


def follow(parent: int) -> None:
    """End this process when its parent ends, even by SIGKILL, and leave Ctrl-C to the parent."""

    def watch() -> None:
        # Not os.getppid(), which on Windows goes on naming a parent that has ended.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
