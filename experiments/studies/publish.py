"""Makes a page of the manual from a results file, which it first takes from a work folder if given.

python -m lidjax.experiments.studies.publish docs/papers.md [WORKDIR [STUDY ...]]
"""

import importlib
import itertools
import json
import sys
from pathlib import Path
from typing import Any

from lidjax.data.atomic import write_text
from lidjax.errors import InputError
from lidjax.experiments.studies.programme import APPENDIX
from lidjax.report.document import Block, Caution, Figure, Page, Table, numeric_columns
from lidjax.report.figures import render
from lidjax.runs.runner import Config
from lidjax.runs.workfolder import WorkFolder, read_record


def main(page: str, workdir: str = "", *studies: str) -> None:
    path = Path(page)
    if workdir:
        write_text(results_of(path), _collected(WorkFolder(Path(workdir)), list(studies)))
    text, figures = as_markdown(path)
    write_text(path, text)
    for figure in figures:
        write_text(path.parent / "figures" / f"{figure.name}.svg", render(figure)[0].decode())


def results_of(page: Path) -> Path:
    """The config on the first line, then a line for each job."""
    return page.parent / "results" / f"{page.stem}.jsonl"


def as_markdown(path: Path) -> tuple[str, list[Figure]]:
    config, *rows = map(json.loads, results_of(path).read_text("utf-8").splitlines())
    page: Page = _experiment(config).report(config, rows)
    flags = f" --config.studies={','.join(config['studies'])}" if config["studies"] else ""
    name, results = config["experiment"], f"results/{results_of(path).name}"
    parts = [
        f"# {page.title}",
        f"```bash\npython launch.py --config configs/{name}.py{flags} --workdir runs/{path.stem}\n"
        f"python -m {__spec__.name} docs/{path.name} runs/{path.stem}\n```",
        f"This page is generated from [{results}]({results}), by the second command. "
        "The run's own `report.html` has every figure.",
    ]
    figures: list[Figure] = []
    for section in (s for s in page.sections if not s.title.startswith(APPENDIX)):
        parts.append(f"## {'Findings' if section.title == page.title else section.title}")
        for are_figures, run in itertools.groupby(section.blocks, lambda b: isinstance(b, Figure)):
            blocks: list[Any] = list(run)
            parts += _side_by_side(blocks) if are_figures else map(_markdown, blocks)
            figures += blocks if are_figures else []
    return "\n\n".join(parts) + "\n", figures


def _collected(folder: WorkFolder, studies: list[str]) -> str:
    config = read_record(folder.manifest)["config"]
    config["studies"] = studies or config["studies"]
    lines = [config]
    for job in itertools.chain(*_experiment(config).groups(config)):
        if (record := folder.finished(job.id)) is None:
            raise InputError(f"{folder.path} has jobs left. Run it to the end first.")
        lines += [{"job": job.id, "dataset": job.spec["source"], **row} for row in record["rows"]]
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def _experiment(config: Config) -> Any:
    return importlib.import_module(f"lidjax.experiments.{config['experiment']}")


def _markdown(block: Block) -> str:
    if isinstance(block, Table):
        rules = ["--:" if numeric else "---" for numeric in numeric_columns(block)]
        rows = [_line(row) for row in (block.header, rules, *block.rows)]
        return "\n".join([_escaped(block.caption), "", *rows]).strip()
    return f"**{_escaped(block.text)}**" if isinstance(block, Caution) else _escaped(str(block))


def _side_by_side(figures: list[Figure]) -> list[str]:
    pairs = [figures[i : i + 2] for i in range(0, len(figures), 2)]
    images = [[f"![{f.name}](figures/{f.name}.svg)" for f in pair] for pair in pairs]
    return [
        "\n".join(map(_line, (shown, ["---"] * len(pair), [f.caption for f in pair])))
        for shown, pair in zip(images, pairs, strict=True)
    ]


def _line(cells: Any) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return text.replace("|", "\\|").replace("*", "\\*")


if __name__ == "__main__":
    main(*sys.argv[1:])
