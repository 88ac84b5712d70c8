import csv
import json

import numpy as np
import pytest

from lidjax.cli import main
from lidjax.configs import benchmarks
from lidjax.experiments.benchmarks import cases, commands, device, tables
from lidjax.experiments.benchmarks.contender import Contender
from lidjax.experiments.benchmarks.timing import Timed
from lidjax.report.document import MISSING


@pytest.mark.parametrize("together", [0, 2])
def test_a_race_times_each_contender(together, tmp_path):
    flags = ["--config=benchmarks", "--config.cases=matmul:32", "--config.calls=3"]
    flags.append(f"--config.run.warm_together={together}")
    assert main(["run", *flags, "--workdir", str(tmp_path)]) == 0
    with (tmp_path / "results.csv").open() as file:
        rows = [(row["contender"], row["calls"], row["status"]) for row in csv.DictReader(file)]
    assert rows == [("lidjax", "3", "ok"), ("NumPy", "3", "ok")]


def test_a_contender_that_crashes_says_why():
    contender = Contender("matmul:many", "NumPy")
    contender.wait_until_warm()
    with pytest.raises(RuntimeError, match=r"NumPy on matmul:many: ValueError.*many"):
        contender.timing(1, 1, warmed_alone=False)
    contender.close()


def test_a_peer_on_generic_blas_kernels_is_not_raced(monkeypatch):
    pools = [
        {"internal_api": "openmp"},
        {"internal_api": "openblas", "architecture": "Haswell"},
        {"internal_api": "openblas", "architecture": "Zen"},
    ]
    monkeypatch.setattr(device.threadpoolctl, "threadpool_info", lambda: pools)
    device.check_blas()
    pools[-1]["architecture"] = "Prescott"
    with pytest.raises(RuntimeError, match="Set OPENBLAS_CORETYPE"):
        device.check_blas()
    del pools[1]  # On a CPU that has nothing better, the race is fair.
    device.check_blas()


def test_peers_agree_with_us_and_wrong_answers_do_not():
    for case, peer in (("flid:synthetic", "scikit-learn"), ("slid:synthetic", "SciPy")):
        family, arguments = cases.family_of(case)
        ours, theirs = (family.contenders[name](*arguments)() for name in (cases.OURS, peer))
        theirs = getattr(theirs, "answer", theirs)
        assert family.agree(ours, theirs)
        assert not family.agree(ours, np.roll(theirs, 1))


@pytest.mark.parametrize(
    "case",
    [
        "exact:dimension5:600",
        pytest.param("pruning:gaussian:600", marks=pytest.mark.slow),
        pytest.param("clouds:4:64:3", marks=pytest.mark.slow),
    ],
)
def test_the_cases_for_a_card_run_small_on_a_cpu(case):
    for_a_card = [cases.family_of(each)[0].arguments for each in benchmarks.get_config("gpu").cases]
    family, arguments = cases.family_of(case)
    assert family.arguments in for_a_card
    ours, theirs = (setup(*arguments)().answer for setup in family.contenders.values())
    assert family.agree(ours, theirs)
    assert not family.agree(ours, 1.1 * theirs)


@pytest.mark.parametrize(
    ("status", "shown"),
    [
        ("stopped after 12 s", ("fast", "3.00", "3.00")),
        ("failed: it differs", ("failed: it differs", MISSING, MISSING)),
    ],
)
def test_the_ratio_is_to_the_fastest_peer_unless_one_disagrees(status, shown):
    times = [("lidjax", 1, "ok"), ("slow", 9, "ok"), ("other", 2, status), ("fast", 3, "ok")]
    rows = [{"case": "c", "contender": n, "seconds": s, "status": ok} for n, s, ok in times]
    assert tables.benchmark_page(rows).sections[0].blocks[0].rows[0][2:5] == shown


def test_each_training_case_races_one_peer():
    for case in benchmarks.get_config("training").cases:
        family, _ = cases.family_of(case)
        assert len(family.contenders) == 2


def test_an_added_epoch_leaves_out_what_both_runs_spend(monkeypatch, capsys):
    monkeypatch.setattr(commands, "timed", lambda call: Timed(call(), seconds=7 + 0.25 * call()))
    commands._print_added_epoch(train=lambda num_epochs: num_epochs)
    assert json.loads(capsys.readouterr().out)[1] == 0.25
