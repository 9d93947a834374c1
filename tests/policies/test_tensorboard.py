import csv

import numpy as np
import pytest

pytestmark = pytest.mark.second_tier

loading = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")
accumulating = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("from_the_start", ["true", "false"])
def test_events_match_the_csv_files_after_a_resume(train, tmp_path, from_the_start):
    settings = ("eval.every=20", "log.every=10")
    # The evaluation at step 35 comes after the checkpoint, so the resumed run must take it back.
    train(*settings, f"log.tensorboard={from_the_start}", "total_steps=35", out=tmp_path)
    run = train(*settings, "log.tensorboard=true", "total_steps=60", out=tmp_path)
    events = accumulating.EventAccumulator(str(run / "tensorboard")).Reload()
    assert {tag.partition("/")[0] for tag in events.Tags()["scalars"]} == {"eval", "episode", "train"}
    assert [event.step for event in events.Scalars("eval/return_mean")] == [0, 20, 40, 60]

    expected = {"eval/return_mean": [(row["step"], row["return_mean"]) for row in table(run / "eval.csv")]}
    for tag, name in (("episode/return", "episode_return"), ("train/critic_loss", "critic_loss")):
        expected[tag] = [(row["step"], row["value"]) for row in table(run / "train.csv") if row["name"] == name]
    for tag, rows in expected.items():
        found = [(event.step, event.value) for event in events.Scalars(tag)]
        np.testing.assert_allclose(found, np.array(rows, float), rtol=1e-6)

    # The accumulator hides what a restart purges; other readers do not.
    written = [
        (value.tag, event.step)
        for file in (run / "tensorboard").iterdir()
        for event in loading.EventFileLoader(str(file)).Load()
        for value in event.summary.value
    ]
    assert len(written) == len(set(written)) > 20
