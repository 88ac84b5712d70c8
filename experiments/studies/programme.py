"""Some studies as one experiment, with one report."""

import collections
import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lidjax.configs.base import BudgetTable
from lidjax.errors import check_choice, check_count
from lidjax.experiments.studies import jobs
from lidjax.experiments.studies.claims import Findings, claims_table
from lidjax.experiments.studies.lab import Lab
from lidjax.report.document import Block, Caution, Page, Section, Table, counted
from lidjax.runs.checkpoints import section
from lidjax.runs.configuration import of_type
from lidjax.runs.runner import Config, Job, Row

APPENDIX = "More: "
_MOST = 10_000  # Of any count in a budget.


class _Budget(collections.UserDict):
    """Notes which fields are read, so that a report names only the reductions that touch it."""

    def __init__(self, fields: Config) -> None:
        super().__init__(fields)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)


@dataclasses.dataclass(frozen=True)
class Programme:
    title: str
    budget: BudgetTable
    studies: Mapping[str, Callable[[Lab], Findings]]

    run = staticmethod(jobs.run)

    def groups(self, config: Config) -> list[list[Job]]:
        check_count("run.group_size", config["run.group_size"], least=0)
        for name, value in section(config, "budget").items():
            check_choice("budget field", name, self.budget)
            values = self.budget[name][:-1]
            if type(of_type(f"budget.{name}", value, values[0])) is int:
                check_count(f"budget.{name}", value, least=min(1, *values), most=_MOST)
        studies = self._conduct(config["studies"], section(config, "budget"), [])
        asked = {job.id: job for _, lab in studies for job in lab.jobs.values()}
        return jobs.grouped(asked.values(), config["run.group_size"])

    def report(self, config: Config, rows: Sequence[Row]) -> Page:
        budget = _Budget(section(config, "budget"))
        studies = self._conduct(config["studies"], budget, rows)
        claims = [claim for found, _ in studies for claim in found.claims]
        sections = [Section("Results", [claims_table(claims)] if claims else [])]
        sections.append(Section("Budget", self._reductions(budget)))
        sections += [Section(found.title, [*_gaps(lab), *found.blocks]) for found, lab in studies]
        sections += [Section(APPENDIX + found.title, found.appendix) for found, _ in studies]
        title = studies[0][0].title if len(studies) == 1 else self.title
        return Page(title, [part for part in sections if part.blocks])

    def _conduct(
        self, wanted: Sequence[str], budget: Config, rows: Sequence[Row]
    ) -> list[tuple[Findings, Lab]]:
        names = {name: (name, name.partition(".")[0]) for name in self.studies}
        for name in wanted:
            check_choice("study", name, dict.fromkeys(sum(names.values(), ())))
        chosen = [n for n in names if not wanted or set(names[n]) & set(wanted)]
        by_job = {row["job"]: row for row in rows}
        labs = {name: Lab(budget, by_job) for name in chosen}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # NaN is what a lacking result is.
            return [(self.studies[name](lab), lab) for name, lab in labs.items()]

    def _reductions(self, budget: _Budget) -> list[Block]:
        rows = [
            (name, str(budget[name]), str(full), meaning)
            for name, (*_, full, meaning) in self.budget.items()
            if name in budget.read and budget[name] != full
        ]
        table = Table(("Field", "Here", "In full", "Meaning"), rows, "Where this run is reduced.")
        caution = Caution("This is a test on tiny synthetic graphs. Its numbers mean nothing.")
        return [caution] * budget["tiny"] + [table] * bool(rows)


def _gaps(lab: Lab) -> list[Block]:
    """Says which of a study's jobs are not in order."""
    gaps = collections.Counter(
        (job.columns["dataset"], job.columns.get("model") or job.columns["function"], status)
        for job in lab.jobs.values()
        if (status := lab.rows.get(job.id, {}).get("status", "not run")) != "ok"
    )
    if not gaps:
        return []
    text = (
        f"Not in order: {counted(gaps.total(), 'job')} of {len(lab.jobs):,}. A run that diverged "
        "counts with its best epoch. The others are left out, and no claim is judged without them."
    )
    rows = [(*gap, str(count)) for gap, count in gaps.items()]
    return [Caution(text), Table(("Dataset", "Job", "Status", "Count"), rows)]
