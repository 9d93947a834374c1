"""Films episodes, streaming each frame to ffmpeg so that memory does not grow with their length."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from rl_runner.config.tree import Config
from rl_runner.envs.make import opened_env
from rl_runner.envs.stepper import Step
from rl_runner.errors import BadInput, import_extra
from rl_runner.policies.evaluate import play, score
from rl_runner.policies.output import require_suffix, require_writable, writing
from rl_runner.policies.policy import Policy
from rl_runner.policies.renderer import Renderer

_DEFAULT_FPS = 30
_FASTEST_GIF_FPS = 50  # viewers slow down any GIF that asks for more


class Camera:
    """Make it before anything imports mujoco; see `Renderer`."""

    def __init__(self, path: Path) -> None:
        require_suffix(path, ".mp4", ".gif")
        require_writable(path)
        try:
            self._ffmpeg = import_extra("imageio_ffmpeg", "--video", "video").get_ffmpeg_exe()
        except RuntimeError as error:
            raise BadInput("--video found no ffmpeg. Install it, or point IMAGEIO_FFMPEG_EXE at it.") from error
        self._path, self._renderer = path.absolute(), Renderer()  # an environment may change the current folder

    def film(self, policy: Policy, config: Config) -> dict[str, Any] | None:
        """Scores the policy as evaluation does, with a frame for every reset and step."""
        with opened_env(config["env"], training=False) as env:
            self._renderer.check(env, config["env"]["id"])
        return score(self._filmed(play(policy, config, render_mode="rgb_array")))

    def _filmed(self, steps: Iterator[Step]) -> Iterator[Step]:
        with ExitStack() as stack:
            stack.enter_context(closing(steps))  # type: ignore[type-var]
            pipe, shape = None, None
            for step in steps:
                frame = self._renderer.frame(step.env)
                if pipe is None:
                    shape, fps = frame.shape, step.env.metadata.get("render_fps") or _DEFAULT_FPS
                    pipe = stack.enter_context(self._encoding(shape[1], shape[0], fps))
                if frame.shape != shape:
                    raise BadInput(f"Cannot film it: the frames went from {shape} to {frame.shape}. Keep one size.")
                pipe.write(frame.tobytes())
                yield step

    @contextmanager
    def _encoding(self, width: int, height: int, fps: float) -> Iterator[IO[bytes]]:
        source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -"
        arguments = f"-y -v error {source} {_format_options(self._path, fps)}".split()
        with writing(self._path) as file, tempfile.TemporaryFile() as log:
            ffmpeg = subprocess.Popen(
                [self._ffmpeg, *arguments, f"file:{file.name}"], stdin=subprocess.PIPE, stderr=log
            )
            assert ffmpeg.stdin is not None
            complete = False
            try:
                with suppress(BrokenPipeError), ffmpeg.stdin:
                    yield ffmpeg.stdin
                    complete = True
            finally:
                status = ffmpeg.wait()
            if status or not complete:
                log.seek(0)
                cause = log.read().decode(errors="replace").strip()[-500:]
                raise BadInput(f"Cannot write {self._path}: ffmpeg stopped with status {status}. {cause}".strip())


def _format_options(path: Path, fps: float) -> str:
    if path.suffix.lower() == ".mp4":
        # Players expect yuv420p, which needs even sides.
        return "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -preset veryfast -crf 20 -pix_fmt yuv420p -f mp4"
    # A palette for each frame, since one for the whole film would hold every frame back until the end.
    palettes = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
    thinning = f"fps={_FASTEST_GIF_FPS}," if fps > _FASTEST_GIF_FPS else ""
    # Whole frames too: ffmpeg finds changed pixels by their index, which means nothing between two palettes.
    return f"-filter_complex {thinning}{palettes} -gifflags 0 -f gif"
