"""A programme runs several studies as one experiment, with one work folder and one report."""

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
from lidjax.runs.config.configuration import Config, of_type, section
from lidjax.runs.jobs import Job, Row

_MAX_BUDGET_COUNT = 10_000


@dataclasses.dataclass(frozen=True)
class StudyResult:
    """One study, evaluated on the results so far.

    Attributes:
        findings: What the study returned.
        lab: Holds the jobs that it requested, and their results.
        reductions: The budget fields that it read and that are below the full budget, each as its
            name, its value, its full value and its meaning.
    """

    findings: Findings
    lab: Lab
    reductions: Sequence[tuple[str, str, str, str]]


@dataclasses.dataclass(frozen=True)
class Programme:
    """Its `groups`, `run` and `report` are the three functions that the runner needs.

    Attributes:
        title: The title of the report.
        budget: The config's budget fields.
        studies: Each study by its name. The part of a name before a dot selects several at once.
    """

    title: str
    budget: BudgetTable
    studies: Mapping[str, Callable[[Lab], Findings]]

    run = staticmethod(jobs.run)

    def groups(self, config: Config) -> list[list[Job]]:
        """The jobs of the selected studies. Studies that request the same job share it."""
        check_count("run.group_size", config["run.group_size"], least=0)
        self._check_budget(section(config, "budget"))
        requested: dict[str, Job] = {}
        for result in self.evaluate(config, rows=[]).values():
            requested |= result.lab.jobs
        return jobs.group_jobs(requested.values(), config["run.group_size"])

    def report(self, config: Config, rows: Sequence[Row]) -> Page:
        """The verdicts, then each study's tables and figures, then the budget."""
        results = list(self.evaluate(config, rows).values())
        title = results[0].findings.title if len(results) == 1 else self.title
        return report_page(title, results)

    def select(self, wanted: Sequence[str]) -> list[str]:
        """The names of the studies that `wanted` names in full or by prefix. Empty selects all."""
        prefixes = {name: name.partition(".")[0] for name in self.studies}
        choices = dict.fromkeys([*self.studies, *prefixes.values()])
        for name in wanted:
            check_choice("study", name, choices)
        if not wanted:
            return list(self.studies)
        return [name for name, prefix in prefixes.items() if name in wanted or prefix in wanted]

    def evaluate(self, config: Config, rows: Sequence[Row]) -> dict[str, StudyResult]:
        """Calls each selected study with these results. It runs no job."""
        # A config that was stored before a budget field existed takes that field's usual value.
        fields = {name: cpu for name, (_, cpu, _, _) in self.budget.items()}
        fields |= section(config, "budget")
        rows_by_job = {row["job"]: row for row in rows}

        results = {}
        for name in self.select(config["studies"]):
            budget = _RecordingBudget(fields)
            lab = Lab(budget, rows_by_job)
            with warnings.catch_warnings():
                # Missing results are NaN on purpose, so NumPy need not warn of them.
                warnings.simplefilter("ignore", RuntimeWarning)
                findings = self.studies[name](lab)
            reductions = [
                (field, str(fields[field]), str(full), meaning)
                for field, (_, _, full, meaning) in self.budget.items()
                if field in budget.fields_read and fields[field] != full
            ]
            results[name] = StudyResult(findings, lab, reductions)
        return results

    def _check_budget(self, budget: Config) -> None:
        for name, value in budget.items():
            check_choice("budget field", name, self.budget)
            smoke, cpu, full, _ = self.budget[name]
            if type(of_type(f"budget.{name}", value, smoke)) is int:
                least = min(1, smoke, cpu, full)
                check_count(f"budget.{name}", value, least=least, most=_MAX_BUDGET_COUNT)


class _RecordingBudget(collections.UserDict):
    """Records which fields are read, so that a report lists only the reductions that affect it."""

    def __init__(self, fields: Config) -> None:
        super().__init__(fields)
        self.fields_read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.fields_read.add(name)
        return super().__getitem__(name)


def report_page(title: str, results: Sequence[StudyResult]) -> Page:
    """One report for these studies."""
    opening: list[Block] = []
    if any(result.lab.budget["tiny"] for result in results):
        opening.append(
            Caution("This is a test on tiny synthetic graphs. Its numbers mean nothing.")
        )
    verdicts = verdicts_table(results)
    if verdicts.rows:
        opening.append(verdicts)
    opening += [table for result in results for table in result.findings.headline]

    sections = [Section("Results", opening)]
    for result in results:
        blocks = [*_incomplete_jobs(result.lab), *result.findings.blocks]
        blocks += _runs_at_epoch_limit(result.lab)
        sections.append(Section(result.findings.title, blocks))
    budget = budget_table(results)
    if budget.rows:
        sections.append(Section("Budget", [budget]))
    return Page(title, [part for part in sections if part.blocks])


def verdicts_table(results: Sequence[StudyResult]) -> Table:
    """The claims of all these studies."""
    return claims_table([claim for result in results for claim in result.findings.claims])


def budget_table(results: Sequence[StudyResult]) -> Table:
    """Where these studies ran with less than the full budget."""
    rows = dict.fromkeys(row for result in results for row in result.reductions)
    header = ("Budget field", "Here", "Full budget", "Meaning")
    return Table(header, list(rows), "Where these runs use less than the full budget.")


def _incomplete_jobs(lab: Lab) -> list[Block]:
    counts: collections.Counter[tuple[str, str, str]] = collections.Counter()
    for job in lab.jobs.values():
        status = lab.rows.get(job.id, {}).get("status", "not run")
        if status != "ok":
            method = job.columns.get("model") or job.columns["function"]
            counts[job.columns["dataset"], method, status] += 1
    if not counts:
        return []
    caution = Caution(
        f"Failed, diverged or not run: {counted(counts.total(), 'job')} of {len(lab.jobs):,}. "
        "A run that diverged is scored at its best epoch. The other jobs are left out, and a claim "
        "that needs them is not judged."
    )
    rows = [(*key, str(count)) for key, count in counts.items()]
    return [caution, Table(("Dataset", "Job", "Status", "Count"), rows)]


def _runs_at_epoch_limit(lab: Lab) -> list[Block]:
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for job in lab.jobs.values():
        if lab.rows.get(job.id, {}).get("at_epoch_limit"):
            counts[job.columns["dataset"], job.columns["model"]] += 1
    if not counts:
        return []
    caution = Caution(
        f"Possibly undertrained: in {counted(counts.total(), 'run')}, the best epoch was the last "
        "one allowed. Raise the budget's epochs before you compare these scores."
    )
    rows = [(*key, str(count)) for key, count in counts.items()]
    return [caution, Table(("Dataset", "Model", "Runs"), rows)]
