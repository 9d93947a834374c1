"""Any name survives in the CSV files, and none is a formula there."""

import csv
import io

from rl_runner.runs.cells import as_csv
from rl_runner.runs.results import Results
from rl_runner.runs.training_log import read_training_log

FORMULAS = ["=1+1", "-loss", "\t@x", "\r+1", "'=quoted"]
NAMES = ["a\rb", "a\r\nb", "a\n", 'say "so", twice', "a\u2028b\x85", " 1 ", "nan", "", "'tis", "info/r/x", *FORMULAS]


def logged(results, names):
    writer = Results(results.run("td3", [1]))
    writer.open()
    writer.log(7, {name: number for number, name in enumerate(names)})
    writer.close()
    return writer.folder.train_file


def test_names_in_the_training_log(results):
    file = logged(results, NAMES)
    assert read_training_log(file).values.tolist() == [[7, name, number] for number, name in enumerate(NAMES)]
    whole = file.read_bytes()
    cells = [row[1] for row in csv.reader(io.StringIO(whole.decode(), newline=""))][1:]
    assert cells == [f"'{name}" if name in FORMULAS else name for name in NAMES]
    for size in range(whole.index(b"twice")):  # as another process may find it
        file.write_bytes(whole[:size])
        names = read_training_log(file).name.tolist()
        assert names == NAMES[: len(names)]


def test_what_no_text_file_can_hold_is_spelled_out(results):
    assert read_training_log(logged(results, ["a\0b", "c\udc80"])).name.tolist() == [r"a\x00b", r"c\udc80"]


def test_a_log_that_holds_a_bare_carriage_return_or_was_saved_on_windows(tmp_path):
    for content, name in ((b"step,name,value\n1,a\rb,2\n", "a\rb"), (b"step,name,value\r\n1,a,2\r\n", "a")):
        (tmp_path / "train.csv").write_bytes(content)
        assert read_training_log(tmp_path / "train.csv").values.tolist() == [[1, name, 2]]


def test_other_tables():
    text = as_csv(["a\rb", "=c"], [("x\ry", -1), (None, -0.5)])
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["a\rb", "'=c"], ["x\ry", "-1"], ["", "-0.5"]]
