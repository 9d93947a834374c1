import os
import sys

import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence
from support import rlrun

from rl_runner import BadInput
from rl_runner.cli import eval as eval_command
from rl_runner.ground import opengl
from rl_runner.policies import video

pytestmark = pytest.mark.second_tier

imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")
draws = opengl._draws
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a choice of renderers")


@pytest.fixture(autouse=True)
def no_opengl(monkeypatch):
    """Spares each test the search for a renderer, and keeps its outcome from other tests."""
    import mujoco  # noqa: F401

    monkeypatch.setattr(opengl, "_draws", lambda backend: False)
    monkeypatch.setattr(os, "environ", {key: value for key, value in os.environ.items() if key != "MUJOCO_GL"})


@pytest.fixture(scope="module")
def mujoco_run(train):
    return train("env=InvertedPendulum-v5", "env.max_episode_steps=1", "env.kwargs.width=64", "env.kwargs.height=48")


def film(run, path, *overrides):
    eval_command.run([str(run), "--video", str(path), *overrides])


def read_film(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    header = next(reader)
    width, height = header["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]), header["fps"]


@pytest.mark.parametrize(("name", "size"), [("a film.mp4", (22, 34)), ("new/film.GIF", (21, 33))])
def test_every_frame_arrives_in_order(toy_run, tmp_path, capsys, name, size):
    film(toy_run, tmp_path / name)
    frames, fps = read_film(tmp_path / name)
    assert (frames.shape, fps) == ((12, *size, 3), 10)
    np.testing.assert_allclose(frames[:, 8, 8], [(40 * time, 0, 100) for time in range(6)] * 2, atol=10)
    assert "identical" in capsys.readouterr().out


@pytest.mark.parametrize(("fps", "kept"), [(125, 10), (30, 25), (12.5, 25), (1, 25)])
def test_a_gif_keeps_its_pace_by_dropping_frames(tmp_path, fps, kept):
    with video.Camera(tmp_path / "film.gif")._encoding(4, 4, fps) as add:
        for shade in range(25):
            add(bytes([10 * shade] * 48))
    with Image.open(tmp_path / "film.gif") as gif:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert (len(durations), sum(durations)) == (kept, pytest.approx(25_000 / fps, abs=10))


def test_classic_control_needs_pygame_and_no_opengl(train, tmp_path, monkeypatch):
    pytest.importorskip("pygame")
    run = train("algo=dqn", "env=CartPole-v1", "env.max_episode_steps=3", "tuned=none")
    film(run, tmp_path / "pole.mp4")
    frames, _ = read_film(tmp_path / "pole.mp4")
    assert frames.shape == (4, 400, 600, 3) and frames.std() > 10

    def render(self):
        raise gymnasium.error.DependencyNotInstalled("pygame is not installed")

    monkeypatch.setattr("gymnasium.envs.classic_control.CartPoleEnv.render", render)
    with pytest.raises(BadInput, match=r"\[video\]"):
        film(run, tmp_path / "pole.mp4")


@linux_only
def test_mujoco_is_filmed_without_a_display(mujoco_run, tmp_path):
    if not (draws("egl") or draws("osmesa")):
        pytest.skip("neither EGL nor OSMesa is installed")
    headless = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "MUJOCO_GL": ""}
    output = rlrun("eval", mujoco_run, "--video", "film.mp4", cwd=tmp_path, env=headless)
    assert output.endswith("The two are identical.\nWrote film.mp4\n")
    frames, _ = read_film(tmp_path / "film.mp4")
    assert frames.shape == (2, 48, 64, 3) and frames.std() > 3
    assert [path.name for path in tmp_path.iterdir()] == ["film.mp4"]


@linux_only
def test_the_first_working_renderer_is_chosen_unless_the_user_chose(monkeypatch, tmp_path):
    monkeypatch.setattr(opengl, "_draws", lambda backend: backend in ("osmesa", "glfw"))
    video.Camera(tmp_path / "film.mp4")
    assert os.environ["MUJOCO_GL"] == "osmesa"
    os.environ["MUJOCO_GL"] = "glfw"
    video.Camera(tmp_path / "film.mp4")
    assert os.environ["MUJOCO_GL"] == "glfw"


@linux_only
def test_no_renderer_says_what_to_install(mujoco_run, tmp_path):
    with pytest.raises(BadInput, match="apt install libosmesa6"):
        film(mujoco_run, tmp_path / "film.mp4")
    assert not list(tmp_path.iterdir())


def test_no_extra_says_what_to_install(toy_run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(BadInput, match=r"\[video\]"):
        film(toy_run, tmp_path / "film.mp4")


def test_an_environment_that_cannot_draw_is_refused(train, tmp_path):
    with pytest.raises(BadInput, match="Dash-v0 cannot be filmed"):
        film(train("env=Dash-v0"), tmp_path / "film.mp4")


def test_a_failure_midway_keeps_the_earlier_film(toy_run, tmp_path, monkeypatch, capfd):
    path = tmp_path / "film.mp4"
    path.write_text("earlier")
    with pytest.raises(BadInput, match="the lens cracked"):
        film(toy_run, path, "env.kwargs.breaks_at=3")
    monkeypatch.setitem(video._FORMATS, ".mp4", {"codec": "absent", "output_params": ["-f", "mp4"]})
    with pytest.raises(BadInput, match="ffmpeg stopped"):
        film(toy_run, path)
    assert "absent" in capfd.readouterr().err
    monkeypatch.setitem(video._FORMATS, ".mp4", {"codec": "libx264", "output_params": ["-frames:v", "3", "-f", "mp4"]})
    with pytest.raises(BadInput, match="ffmpeg stopped"):
        film(toy_run, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"
