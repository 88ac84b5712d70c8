"""Runs cells.py on four virtual devices, and keeps its subjects and the manual's table complete."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from transformations.cells import ON_HOST
from transformations.subjects import SUBJECTS

import lidjax
from lidjax import models

CELLS = Path(__file__).with_name("cells.py")
NOT_FOR_JAX_VALUES = {"load", "torch_penalty"}


@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_the_cells_pass_on_four_devices(marks):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", marks, CELLS]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_every_public_function_and_model_is_tested_and_in_the_manuals_table():
    public = {name for name in lidjax.__all__ if inspect.isfunction(getattr(lidjax, name))}
    public = (public | set(models.__all__)) - {"Output"} - NOT_FOR_JAX_VALUES
    tested = {name for subject in [*SUBJECTS, *ON_HOST] for name in subject.split(":")}
    assert public - tested == set()

    page = (CELLS.parents[2] / "docs" / "kernels.md").read_text(encoding="utf-8")
    section = page.split("## Transformations and meshes")[1].split("\n## ")[0]
    first_column = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_column)) == public
