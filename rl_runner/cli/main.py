"""The `rlrun` entry point: picks the command and turns its errors into exit statuses."""

import errno
import io
import os
import signal
import sys
from importlib import import_module

from rl_runner.errors import BadInput, RunFailed, suggest

COMMANDS = ("train", "list", "init", "status", "resume", "clean", "report", "eval", "export", "record", "demos")

HELP = """\
rlrun: deep RL experiments from YAML

Train (repeat a command to resume it):
  rlrun algo=td3 env=Hopper-v4
  rlrun algo=sac buffer=her env=FetchReach-v4
  rlrun algo=dqn reward=rnd env=MountainCar-v0
  rlrun algo=dac env=Hopper-v4 demos.path=expert.hdf5
  rlrun -m algo=td3,sac env=Hopper-v4 seed=0,1,2      a sweep, one job per core
  rlrun -m seed=0,1,2 hydra/launcher=submitit_slurm   the same on SLURM; or =ray
  rlrun --config-dir my_conf +experiment=ablation     your own YAML

  Groups: algo, env (any Gymnasium id), buffer, reward, network, device
  Keys:   seed, total_steps, out, name, resume, eval.every, algo.lr, ... (--cfg shows all)
  Flags:  -m, --multirun      run every combination of comma-separated values
          --config-dir DIR    look for YAML in DIR first
          -j, --jobs N        run at most N jobs of a sweep at once
          --dry-run           show each job's folder and state; run nothing
          -c, --cfg           print the resolved config; run nothing
          --accept-edits      go on although your code or files have changed
          --trust             open a run that brings code of its own and was not made by this user;
                              resume, eval, export and record take it too

Other commands (each takes --help):
  rlrun list                  algorithms, environments, buffers, rewards and networks
  rlrun init DIR              write the default YAML to DIR for editing
  rlrun status [DIR]          state, progress and latest return of every run; --sort score ranks them
  rlrun resume DIR            continue every unfinished run
  rlrun clean [DIR]           free finished runs' checkpoints; says what that gives up, and asks
  rlrun report [DIR...]       tables, learning curves and an HTML page
  rlrun eval RUN              score a saved policy, or film it
  rlrun export RUN            write a policy as ONNX
  rlrun record RUN            write a policy's episodes as demonstrations
  rlrun demos FILE            show how a demonstration file is read

Exit status: 0 done, 1 a run failed, 2 bad input, 128+n stopped by signal n."""


def _dispatch(args: list[str]) -> int:
    command = "train"
    if args and args[0] in COMMANDS:
        command, args = args[0], args[1:]
    elif args and args[0].isalpha() and args[0] != "help":
        raise BadInput(f"Unknown command '{args[0]}'.{suggest(args[0], COMMANDS)} See rlrun --help.")
    if command == "train" and {"-h", "--help", "help"}.intersection(args):
        print(HELP)
        return 0
    if "--version" in args:
        print(f"rlrun {import_module('importlib.metadata').version('rlrun')}")
        return 0
    return int(import_module(f"rl_runner.cli.{command}").run(args))


def main() -> int:
    # NumPy only acts on single observations here; a pool of its threads would slow the start and spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and (stream.errors == "strict" or stream.encoding == "ascii"):
            stream.reconfigure(errors="replace")  # the C locale and a pipe on Windows lack most letters
    try:
        return _dispatch(sys.argv[1:])
    except (BadInput, RunFailed) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
        if not (isinstance(error, BrokenPipeError) or closed_on_windows):
            raise
        # The reader left (`rlrun list | head`); keep Python's final flush from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13  # SIGPIPE, which Windows lacks
