"""Seeds that stopped early, beside those that went on."""

SHORT, LONG, STOP = {"total_steps": 200}, {"total_steps": 400}, "stop.at_return=9 was reached"


def table(summary):
    return summary[["experiment", "seeds", "step", "mean"]].values.tolist()


def test_stopped_seeds_count_at_the_end_of_an_extended_sweep(results, command):
    results.run("td3", [0, 9], seed=0, settings=SHORT, stopped=STOP)
    results.run("td3", [0, 1, 2, 3, 5], seed=1, settings=LONG)
    results.run("sac", [0, 10], settings=SHORT, stopped=STOP)
    assert table(command().summary) == [["sac", 1, 400, 10], ["td3", 2, 400, 7]]
    assert table(command("--step", 300).summary) == [["sac", 1, 300, 10], ["td3", 2, 300, 6]]


def test_stopped_seeds_do_not_outlast_the_rest_of_their_experiment(results, command):
    results.run("td3", [0, 9], seed=0, settings=SHORT, stopped=STOP)
    results.run("td3", [0, 1, 2], seed=1, settings=SHORT)
    results.run("sac", [0, 1, 2, 3, 5], settings=LONG)
    assert command("--step", 400).seeds.experiment.tolist() == ["sac"]


def test_steps_past_the_evaluation_that_stops_a_run_belong_to_its_last_window(results, command):
    run = results.run("td3", {0: 0, 102: 9}, settings={"env.count": 3, "log.every": 1000}, stopped=STOP)
    run.train_file.write_text("step,name,value\n51,episode_return,2\n102,episode_return,10\n")
    assert table(command("--metric", "episode_return").summary) == [["td3", 1, 100, 6]]
