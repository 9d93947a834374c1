"""One process per run: the operating system's lock, backed by the heartbeat where that does not reach."""

from __future__ import annotations

import itertools
import json
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

import filelock

from rl_runner.errors import BadInput
from rl_runner.ground.files import patiently
from rl_runner.runs import heartbeat
from rl_runner.runs.folder import RunFolder

_PATIENCE_SECONDS = 3.0  # for a holder that is just saving and leaving


class RunLock:
    def __init__(self, folder: RunFolder) -> None:
        self.step = 0  # shown by `rlrun status`
        self.lost = False  # another machine took this process for dead and has the run now
        self._folder, self._me = folder, heartbeat.this_process()
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)
        # Never a marker file, which a dead process would leave behind.
        self._lock = filelock.FileLock(folder.path / ".lock", fallback_to_soft=False)

    def __enter__(self) -> RunLock:
        try:
            self._lock.acquire(timeout=_PATIENCE_SECONDS)
        except filelock.Timeout:
            raise self._refusal() from None
        except (NotImplementedError, OSError):
            pass  # a file system without locks: the heartbeat decides alone
        try:
            if heartbeat.is_held(self._folder.heartbeat_file):
                raise self._refusal()
            self._beat()
        except BaseException:
            self._lock.release()
            raise
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._thread.join()
        if not self.lost:
            with suppress(OSError):
                patiently(self._folder.heartbeat_file.unlink)
        self._lock.release()

    def set_aside(self) -> Path:
        """Move the run, with its curve, to `seed_N.replaced-K`."""
        run = self._folder
        names = (run.path.with_name(f"{run.path.name}.replaced-{number}") for number in itertools.count(1))
        aside = next(path for path in names if not path.exists())
        if run.curve_file.exists():
            shutil.copy2(run.curve_file, run.path)
        self._released.set()
        self._thread.join()
        self._lock.release()  # Windows moves no folder with an open file in it, so the last beat alone guards it
        patiently(run.path.rename, aside)
        self.lost = True  # whatever is at this path from now on is another's
        for file in (RunFolder(aside).heartbeat_file, run.curve_file):
            patiently(file.unlink, missing_ok=True)
        return aside

    def _refusal(self) -> BadInput:
        beat = heartbeat.read_beat(self._folder.heartbeat_file)
        holder = f"process {beat['pid']} on {beat['machine'].split()[0]}" if beat else "another process"
        return BadInput(f"{self._folder.path} is already running in {holder}. Wait for it, or stop it first.")

    def _beat(self) -> None:
        path = self._folder.heartbeat_file
        temporary = path.with_name(f".{path.name}.tmp")
        temporary.write_text(json.dumps({**self._me, "time": time.time(), "step": self.step}))
        patiently(temporary.replace, path)

    def _keep_beating(self) -> None:
        while not self._released.wait(heartbeat.BEAT_SECONDS):
            beat = heartbeat.read_beat(self._folder.heartbeat_file)
            if beat is not None and any(beat[key] != value for key, value in self._me.items()):
                self.lost = True
                return
            with suppress(OSError):  # a full disk is reported by the run's own writes
                self._beat()
