"""Films episodes, streaming each frame to ffmpeg so that memory does not grow with their length."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from rl_runner.config.tree import Config
from rl_runner.envs.images import drawing_problem, rendered
from rl_runner.envs.make import opened_env
from rl_runner.envs.player import Step
from rl_runner.errors import BadInput, import_extra
from rl_runner.ground.opengl import prepare_drawing
from rl_runner.policies.evaluate import play, score
from rl_runner.policies.output import require_writable, writing
from rl_runner.policies.policy import Policy

_DEFAULT_FPS = 30
_FASTEST_GIF_FPS = 50  # viewers slow down any GIF that asks for more
_PLAIN: dict[str, Any] = {"quality": None, "macro_block_size": 1, "ffmpeg_log_level": "error"}
# A palette for each frame, since one for the whole film would hold every frame back until the end.
_PALETTES = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_FORMATS: dict[str, dict[str, Any]] = {
    ".mp4": {
        "codec": "libx264",
        # Players expect yuv420p, which needs even sides.
        "output_params": ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-preset", "veryfast", "-crf", "20", "-f", "mp4"],
    },
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        # Whole frames: ffmpeg finds changed pixels by their index, which means nothing between two palettes.
        "output_params": ["-filter_complex", _PALETTES, "-gifflags", "0", "-f", "gif"],
    },
}


class Camera:
    """Make it before anything imports mujoco, which reads MUJOCO_GL at that moment."""

    def __init__(self, path: Path) -> None:
        require_writable(path, ".mp4", ".gif")
        self._ffmpeg = import_extra("imageio_ffmpeg", "--video", "video")
        try:
            self._ffmpeg.get_ffmpeg_exe()
        except RuntimeError as error:
            raise BadInput("--video found no ffmpeg. Install it, or point IMAGEIO_FFMPEG_EXE at it.") from error
        self._path, self._mujoco_problem = path.absolute(), prepare_drawing()  # an environment may change the folder

    def film(self, policy: Policy, config: Config) -> dict[str, Any] | None:
        """Scores the policy as evaluation does, with a frame for every reset and step."""
        with opened_env(config["env"], training=False) as env:
            if problem := drawing_problem(env, self._mujoco_problem):
                raise BadInput(f"{config['env']['id']} cannot be filmed, so drop --video or mend this: {problem}")
        return score(self._filmed(play(policy, config, render_mode="rgb_array")))

    def _filmed(self, steps: Iterator[Step]) -> Iterator[Step]:
        with ExitStack() as stack:
            stack.enter_context(closing(steps))  # type: ignore[type-var]
            add, shape = None, None
            for step in steps:
                frame = _frame(step.env)
                if add is None:
                    shape, fps = frame.shape, step.env.metadata.get("render_fps") or _DEFAULT_FPS
                    add = stack.enter_context(self._encoding(shape[1], shape[0], float(fps)))
                if frame.shape != shape:
                    raise BadInput(f"Cannot film it: the frames went from {shape} to {frame.shape}. Keep one size.")
                add(frame.tobytes())
                yield step

    @contextmanager
    def _encoding(self, width: int, height: int, drawn_fps: float) -> Iterator[Callable[[bytes], None]]:
        suffix, drawn, kept = self._path.suffix.lower(), 0, 0
        fps = min(drawn_fps, _FASTEST_GIF_FPS) if suffix == ".gif" else drawn_fps
        failure = BadInput(f"Cannot write {self._path}: ffmpeg stopped, for the cause that it gives above.")

        def add(frame: bytes) -> None:
            nonlocal drawn, kept
            if kept * drawn_fps <= drawn * fps:
                try:
                    writer.send(frame)
                except OSError as error:
                    raise failure from error
                kept += 1
            drawn += 1

        with writing(self._path) as file:
            target, options = f"file:{file.name}", _PLAIN | _FORMATS[suffix]
            with closing(self._ffmpeg.write_frames(target, (width, height), fps=fps, **options)) as writer:
                writer.send(None)
                yield add
            # The writer ignores how ffmpeg ended, so a full disk would pass for a film.
            with suppress(RuntimeError):
                if self._ffmpeg.count_frames_and_secs(target)[0] == kept:
                    return
            raise failure


def _frame(env: Any) -> Any:
    try:
        return rendered(env)
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"Cannot film it: the environment's render() raised {error!r}. Drop --video.") from error
