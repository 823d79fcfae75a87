import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.runs.compare import compare

DEVKIT = ",token,valid,comfort,score\n0,a,True,1.0,0.5\n1,b,True,0.0,0.25\n2,c,False,,\n3,average,True,0.5,0.375\n"


def write(path, scores, logs):
    rows = [f"t{number},{log},{score}" for number, (score, log) in enumerate(zip(scores, logs, strict=True))]
    path.write_text("\n".join(["token,log,pdms", *rows]))
    return path


def test_the_interval_is_of_paired_differences_and_of_whole_logs(tmp_path):
    random, logs = np.random.default_rng(0), np.repeat(np.arange(100), 10)
    first, change = random.uniform(20, 80, 1000), random.normal(2, 5, 100)
    result = compare(write(tmp_path / "a.csv", first, logs), write(tmp_path / "b.csv", first + change[logs], logs))
    difference = result.rows["Score"][2]
    assert difference.mean == pytest.approx(change.mean())
    assert difference.interval == pytest.approx(change.mean() + np.array([-1.96, 1.96]) * change.std() / 10, abs=0.1)
    assert f"{10 * (change > 0.1).sum()} are better" in str(result) and not result.notes


def test_the_devkits_csv_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "a.csv").write_text(DEVKIT)
    saved = DEVKIT.replace("0.25", "0.75").replace("True", "TRUE").replace("False,,", "TRUE,1,1") + ",,,,\n"
    saved = saved.replace("token,valid,comfort,score", "Token, Valid, Comfort, Score").replace(",b,", ", b ,")
    (tmp_path / "b.csv").write_text(saved, encoding="utf-8-sig", newline="\r\n")
    result = compare(tmp_path / "a.csv", tmp_path / "b.csv")
    assert result.rows["Score"][:2] == (37.5, 62.5) and result.changes == {"a": 0, "b": 50}
    assert "only one file: 1" in str(result) and "too narrow" in str(result)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DEVKIT.replace(",", ";").encode(), "with commas"),
        (DEVKIT.encode("utf-16"), "not UTF-8"),
        (b"", "no columns"),
        (DEVKIT.replace("0.25", "25").encode(), "a score is over 1"),
        (DEVKIT.replace("0.25", "0,25").encode(), "line 3"),
        (DEVKIT.replace(",b,", ",a,").encode(), "several rows for a"),
        (DEVKIT.replace("comfort", "lane_keeping").encode(), "different metrics"),
        (DEVKIT.replace(",a,", ",x,").replace(",b,", ",y,").encode(), "no scene in common"),
    ],
)
def test_what_cannot_be_compared_is_named(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(DEVKIT)
    (tmp_path / "b.csv").write_bytes(text)
    with pytest.raises(InputError, match=cause):
        compare(tmp_path / "a.csv", tmp_path / "b.csv")
