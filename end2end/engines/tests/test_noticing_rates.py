"""The share of planted incidents that is noticed, and of routine commits that is flagged."""

import os
from pathlib import Path

import pytest

from harness.histories import cases
from harness.histories.score import Score, judge


def check(score, most_false_alarms, least_noticed=0.95):
    assert score.share("planted") >= least_noticed, score.mistakes()
    assert score.share("routine") < most_false_alarms, score.mistakes()


@pytest.mark.parametrize(
    ("seeds", "least_noticed"),
    # Seven histories hold only 15 incidents, so one miss is 7%.
    [(range(7), 0.85), pytest.param(range(51), 0.95, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])],
    ids=["few", "many"],
)
def test_generated_histories(lakeward, tmp_path, seeds, least_noticed):
    verdicts = []
    for truth in cases.generated(tmp_path, seeds):
        verdicts += judge(lakeward.binary, truth)
        rows = lakeward.json("scan", truth.table, "--count")
        assert rows == truth.rows, f"{truth.table} is not the history that its truth describes"
    score = Score(verdicts)
    check(score, 0.01, least_noticed)
    assert score.share("punctual") == 0, score.mistakes()


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_real_data_sets(binary, tmp_path):
    packages = os.environ.get("LAKEWARD_DATA_SETS")
    if not packages:
        pytest.skip("LAKEWARD_DATA_SETS is not set")
    check(Score.of(binary, cases.replayed(tmp_path, Path(packages))), 0.03)
