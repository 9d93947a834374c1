import os
import signal
import subprocess
from contextlib import suppress

import pytest
from support import PROCESS_ENV, RLRUN


@pytest.fixture
def start(tmp_path):
    """Starts rlrun as the leader of a process group, as a shell does, and clears up after it."""
    started = []

    def run(*args):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        started.append(subprocess.Popen([*RLRUN, *args], cwd=tmp_path, env=PROCESS_ENV, **options))
        return started[-1]

    yield run
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()
