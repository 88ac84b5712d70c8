"""Fills a page of the manual with the studies' tables and figures, from their stored results.

    python -m lidjax.experiments.studies.publish docs/findings-lid.md [WORKDIR] [--report FOLDER]

A page is written by hand, and has a pair of comments wherever a table or a figure goes:

    <!-- table lid.penalty: accuracy -->
    <!-- end -->

This names a study, and one of its exhibits or figures. The tables `verdicts` and `budget` can span
several studies, as in `lid, smoothness: verdicts`. A study's results are in results/STUDY.jsonl
beside the page: the config on the first line, and then a line for each job.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lidjax.data.disk.atomic import write_text
from lidjax.errors import InputError, check_choice
from lidjax.experiments import beyond, papers
from lidjax.experiments.studies.programme import (
    StudyResult,
    budget_table,
    report_page,
    verdicts_table,
)
from lidjax.report.document import Figure, Table, numeric_columns
from lidjax.report.figures import render
from lidjax.report.page import write_page
from lidjax.runs.store.workfolder import WorkFolder, read_record

_PROGRAMMES = {"papers": papers.PROGRAMME, "beyond": beyond.PROGRAMME}
_MARKED_BLOCK = re.compile(
    r"(?P<marker><!-- (?:table|figure) (?P<studies>[^:\n]+): (?P<name>\S+) -->).*?<!-- end -->",
    re.DOTALL,
)


def publish(page: Path, workdir: Path | None = None, report: Path | None = None) -> None:
    """Updates the page and its figures.

    Args:
        page: A Markdown file with markers.
        workdir: A finished run, whose results first replace the stored results of its studies.
        report: A folder for an HTML report with every table and figure of the stored results.
    """
    if workdir is not None:
        store_results(WorkFolder(workdir), page.parent / "results")
    results = load_results(page.parent / "results")
    text, figures = fill_markers(page.read_text("utf-8"), results)
    write_text(page, text)
    for figure in figures:
        svg = render(figure)[0]
        write_text(page.parent / "figures" / f"{figure.name}.svg", svg.decode())
    if report is not None:
        write_page(report_page("All findings", list(results.values())), report)


def store_results(folder: WorkFolder, destination: Path) -> None:
    """Copies the rows of each study in a work folder to that study's results file."""
    if not folder.manifest.exists():
        raise InputError(f"{folder.path} is not a work folder. Give the --workdir of a study.")
    config = read_record(folder.manifest)["config"]
    check_choice("experiment with studies", config["experiment"], _PROGRAMMES)

    files = {}
    for study, result in _PROGRAMMES[config["experiment"]].evaluate(config, rows=[]).items():
        lines = [config | {"studies": [study]}]
        for job in result.lab.jobs.values():
            record = folder.finished(job.id)
            if record is None or record["failed"]:
                raise InputError(
                    f"{folder.path} has jobs of {study} that failed or have not run. "
                    "Run its command again to finish them."
                )
            lines += [{"job": job.id, "dataset": job.spec["source"], **r} for r in record["rows"]]
        files[study] = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)

    # Write only once every study is complete, so that a refusal changes nothing.
    for study, text in files.items():
        write_text(destination / f"{study}.jsonl", text)


def load_results(folder: Path) -> dict[str, StudyResult]:
    """Every study that has a results file in `folder`, evaluated on those results."""
    results: dict[str, StudyResult] = {}
    for programme in _PROGRAMMES.values():
        for study in programme.studies:
            path = folder / f"{study}.jsonl"
            if path.exists():
                config, *rows = map(json.loads, path.read_text("utf-8").splitlines())
                results |= programme.evaluate(config, rows)
    return results


def fill_markers(text: str, results: Mapping[str, StudyResult]) -> tuple[str, list[Figure]]:
    """The text with every marked block made anew, and the figures that it shows."""
    figures = []

    def fill(match: re.Match[str]) -> str:
        selected = _select(results, match["studies"].split(", "))
        exhibit = _find_exhibit(selected, match["name"])
        if isinstance(exhibit, Figure):
            figures.append(exhibit)
            body = f"![{exhibit.name}](figures/{exhibit.name}.svg)"
        else:
            body = _markdown_table(exhibit)
        parts = [match["marker"], body, _escape(exhibit.caption), "<!-- end -->"]
        return "\n\n".join(part for part in parts if part)

    return _MARKED_BLOCK.sub(fill, text), figures


def _select(results: Mapping[str, StudyResult], wanted: Sequence[str]) -> list[StudyResult]:
    """The studies that `wanted` names, in full or by the part before the dot."""
    selected = []
    for name in wanted:
        matching = [study for study in results if name in (study, study.partition(".")[0])]
        if not matching:
            check_choice("study with stored results", name, results)
        selected += [results[study] for study in matching]
    return selected


def _find_exhibit(results: Sequence[StudyResult], name: str) -> Table | Figure:
    exhibits: dict[str, Table | Figure] = {
        "verdicts": verdicts_table(results),
        "budget": budget_table(results),
    }
    for result in results:
        blocks = result.findings.blocks
        exhibits |= {block.name: block for block in blocks if isinstance(block, Figure)}
        exhibits |= result.findings.exhibits
    check_choice("table or figure", name, exhibits)
    return exhibits[name]


def _markdown_table(table: Table) -> str:
    alignments = ["--:" if numeric else "---" for numeric in numeric_columns(table)]
    return "\n".join(_markdown_row(row) for row in (table.header, alignments, *table.rows))


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(_escape(cell) for cell in cells)} |"


def _escape(text: str) -> str:
    return text.replace("|", "\\|").replace("*", "\\*")


def main(arguments: Sequence[str] | None = None) -> int:
    """The command line. It returns the exit status."""
    parser = argparse.ArgumentParser(
        description="Fill a page with the studies' tables and figures."
    )
    parser.add_argument("page", type=Path, help="a Markdown page, such as docs/findings-lid.md")
    parser.add_argument("workdir", type=Path, nargs="?", help="take new results from this run")
    parser.add_argument("--report", type=Path, help="also write every table and figure here")
    options = parser.parse_args(arguments)
    try:
        publish(options.page, options.workdir, options.report)
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
