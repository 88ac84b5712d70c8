"""The sections of the training report: results, sweeps and curves."""

import collections
import itertools
import math
from collections.abc import Sequence

from lidjax.errors import check_choice
from lidjax.report.document import MISSING, Block, Caution, Section, Table, counted, shortened
from lidjax.report.figures import COLORS
from lidjax.report.intervals import with_interval
from lidjax.report.training.curves import curve_figures
from lidjax.report.training.inside import inside_blocks
from lidjax.report.training.models import comparison_figure, comparison_table
from lidjax.report.training.ranking import (
    SCORES,
    Row,
    Score,
    Setting,
    grouped,
    paired_differences,
    ranked_models,
    ranked_sweeps,
)
from lidjax.report.training.sweeps import sweep_figures

_SETTINGS_IN_SUMMARY = 5  # For each dataset and model.
_MAX_CELL_WIDTH = 40

# What the reader is told of a collapsed run, by its column "collapse_cause".
_COLLAPSE_CAUSES = {
    "no_signal": "Probably what this model reads holds no signal of the labels. Check that the "
    "labels belong to these nodes, or try a model that reads more, or other features.",
    "penalty": "The likely cause is the penalty. Lower train.rlid_weight, or set "
    "train.rlid_relative.",
    "learning_rate": "The likely cause is the high train.learning_rate.",
    "weight_decay": "The likely cause is the high train.weight_decay.",
    "too_short": "Probably training had hardly begun. Raise train.epochs or the learning rate.",
    "depth": "The likely cause is the depth. Lower model.layers, or set model.residual.",
    "scaling": "Either the features need data.scaling=auto, or they hold no signal of the labels.",
}


def training_sections(
    rows: Sequence[Row], *, swept: Sequence[str], score: str, penalized: bool = False
) -> list[Section]:
    """The results, the sweep and the curves. The first block is short enough for a terminal.

    Args:
        rows: One for each run, as in results.csv, with its "curves".
        swept: The keys of a row that hold the swept fields.
        score: What the settings are compared by: a name in `ranking.SCORES`.
        penalized: Whether some run trained with the RLID penalty.
    """
    check_choice("score", score, SCORES)
    measure = SCORES[score]
    by_dataset = grouped(ranked_sweeps(rows, swept, measure), lambda sweep: sweep[0].dataset)
    rankings = [ranked_models(sweeps, measure) for sweeps in by_dataset]
    by_dataset = list(map(_in_order_of, rankings, by_dataset))
    sweeps = list(itertools.chain(*by_dataset))
    settings = list(itertools.chain(*sweeps))
    contests = [ranked for ranked in rankings if ranked[0].is_chosen]
    num_shown = 1 if contests else _SETTINGS_IN_SUMMARY
    best = [setting for sweep in sweeps for setting in sweep[:num_shown]]

    results: list[Block] = [_score_table(best, swept, measure, num_settings=len(settings))]
    results += [comparison_table(ranked, measure) for ranked in contests]
    results += map(Caution, cautions(rows))
    results += [comparison_figure(ranked, measure) for ranked in contests]
    sections = [Section("Results", results)]
    for sweep in sweeps:
        if sweep[0].is_chosen:
            sections.append(_sweep_section(sweep, measure, is_one_of_several=bool(contests)))
    for on_one_dataset in by_dataset:
        sections += _curve_sections(on_one_dataset, penalized)
    if len(best) < len(settings):
        table = _score_table(settings, swept, measure, num_settings=len(settings))
        sections.append(Section("Every setting", [table]))
    if unfinished := [setting for setting in settings if setting.has_unfinished_runs]:
        sections.append(Section("Runs that did not finish", [_failure_table(unfinished, swept)]))
    return sections


def flag_notes(rows: Sequence[Row]) -> list[str]:
    """What the reader should know about the data, and about runs that finished doubtfully."""
    notes = list(dict.fromkeys(row["note"] for row in rows if row.get("note")))
    of_all = f"of {counted(len(rows), 'run')}"
    causes = collections.Counter(row.get("collapse_cause") for row in rows if row.get("collapsed"))
    for cause, count in causes.items():
        note = f"{count:,} {of_all} collapsed, and did hardly better than a constant prediction."
        notes.append(f"{note} {_COLLAPSE_CAUSES[cause]}" if cause else note)
    if at_cap := sum(bool(row.get("at_cap")) for row in rows):
        notes.append(
            f"{at_cap:,} {of_all} had the last epoch as the best. "
            "More train.epochs may raise the scores."
        )
    return notes


def cautions(rows: Sequence[Row]) -> list[str]:
    notes = flag_notes(rows)
    if unfinished := sum(row["status"] != "ok" for row in rows):
        notes.append(
            f"{unfinished:,} of {counted(len(rows), 'run')} did not finish. No mean or curve "
            "includes them, so the rest may look better than their setting is."
        )
    return notes


def _in_order_of(ranked: Sequence[Setting], sweeps: list[list[Setting]]) -> list[list[Setting]]:
    """The models' sweeps, in the order of their ranking."""
    by_model = {sweep[0].model: sweep for sweep in sweeps}
    return [by_model[setting.model] for setting in ranked]


def _score_table(
    settings: Sequence[Setting], swept: Sequence[str], score: Score, num_settings: int
) -> Table:
    digits = score.digits_for(settings[0].column(f"val_{score.name}")) if settings else 1

    def score_cell(setting: Setting, part: str) -> str:
        values = setting.column(f"{part}_{score.name}")
        return with_interval(values, scale=score.scale, digits=digits, bounds=score.bounds)

    rows = [
        [
            _cell(setting.dataset),
            _cell(setting.model) + (" *" if setting.is_chosen else ""),
            *_swept_cells(setting, swept),
            score_cell(setting, "val"),
            score_cell(setting, "test"),
            with_interval(setting.column("rlid"), bounds=(0, math.inf)),
            _run_count(setting),
        ]
        for setting in settings
    ]
    caption = [f"Scores are {score.title}{' in %' if score.is_percentage else ''}."]
    caption += _explain_spread([cell for row in rows for cell in row[-4:-1]])
    if any(setting.is_chosen for setting in settings):
        any_unfinished = any(setting.has_unfinished_runs for setting in settings)
        preference = ", preferring settings whose runs all finished" if any_unfinished else ""
        caption.append(f"* Chosen on the mean validation score{preference}.")
    if len(settings) < num_settings:
        which = f"best {len(settings)} of {num_settings} settings are"
        if len({setting.model for setting in settings}) > 1:
            which = "best setting of each model is"
        caption.append(f"The {which} shown.")
    header = ["Dataset", "Model", *swept, "Validation", "Test", "RLID", "Runs"]
    return Table(header, rows, " ".join(caption))


def _explain_spread(cells: Sequence[str]) -> list[str]:
    sentences = []
    if any("±" in cell for cell in cells):
        sentences.append("± gives the 95% interval of the mean over seeds.")
    if any(" to " in cell for cell in cells):
        sentences.append(
            "Brackets give the lowest and highest seed, where the seeds are too few or too far "
            "apart for an interval."
        )
    return sentences


def _cell(value: object) -> str:
    return shortened(str(value), _MAX_CELL_WIDTH)


def _swept_cells(setting: Setting, swept: Sequence[str]) -> list[str]:
    return [_cell(setting.values.get(field, MISSING)) for field in swept]


def _run_count(setting: Setting) -> str:
    """Such as "10", or "7 of 10 (2 diverged, 1 failed)", or "10 (3 collapsed)"."""
    outcomes = collections.Counter(run["status"].partition(":")[0] for run in setting.runs)
    finished = outcomes.pop("ok", 0)
    count = f"{finished} of {len(setting.runs)}" if outcomes else str(finished)
    # A collapsed run did finish, and so it counts in the means.
    outcomes["collapsed"] = sum(map(bool, setting.column("collapsed")))
    details = ", ".join(f"{runs} {outcome}" for outcome, runs in sorted(outcomes.items()) if runs)
    return f"{count} ({details})" if details else count


def _sweep_section(ranked: Sequence[Setting], score: Score, is_one_of_several: bool) -> Section:
    chosen, *others = ranked
    digits = score.digits_for(chosen.column(f"val_{score.name}"))
    rows = []
    for setting in others[: 2 * _SETTINGS_IN_SUMMARY]:
        validation, test = (
            paired_differences(setting, chosen, f"{part}_{score.name}") for part in ("val", "test")
        )
        differences = [
            with_interval(by_seed.values(), scale=score.scale, digits=digits)
            for by_seed in (validation, test)
        ]
        rows.append([*map(_cell, setting.values.values()), *differences, str(len(validation))])

    chosen_values = ", ".join(f"{field} = {_cell(value)}" for field, value in chosen.values.items())
    caption = [
        f"The {score.title} of the next best settings minus that of the chosen one "
        f"({chosen_values}), seed by seed. Runs with the same seed share their split, so pairing "
        "them removes its noise. The choice was made on validation, which widens that gap.",
        *_explain_spread([cell for row in rows for cell in row[-3:-1]]),
    ]
    header = [*chosen.values, "Validation gap", "Test gap", "Seeds"]
    table = Table(header, rows, " ".join(caption))
    title = f"The sweep of {_cell(chosen.model)} on {_cell(chosen.dataset)}"
    subject = f"{chosen.model}-{chosen.dataset}" if is_one_of_several else chosen.dataset
    return Section(title, [*sweep_figures(ranked, score, subject), table])


def _failure_table(settings: Sequence[Setting], swept: Sequence[str]) -> Table:
    rows = []
    for setting in settings:
        for runs in grouped(setting.runs, lambda run: run["status"]):
            if runs[0]["status"] != "ok":
                names = [
                    _cell(setting.dataset),
                    _cell(setting.model),
                    *_swept_cells(setting, swept),
                ]
                seeds = ", ".join(str(run["seed"]) for run in runs)
                rows.append([*names, seeds, shortened(runs[0]["status"], 600)])
    return Table(["Dataset", "Model", *swept, "Seeds", "Outcome"], rows)


def _curve_sections(sweeps: Sequence[Sequence[Setting]], penalized: bool) -> list[Section]:
    """The curves on one dataset, if any: each model's best setting, then its second, and so on."""
    by_rank = filter(None, itertools.chain(*itertools.zip_longest(*sweeps)))
    recorded = [setting for setting in by_rank if any(setting.column("curves"))]
    drawn, dataset = recorded[: len(COLORS)], _cell(sweeps[0][0].dataset)
    labelled = [(_legend_label(setting, drawn), setting) for setting in drawn]
    named_curves = [
        (label, [curves or {} for curves in setting.column("curves")])
        for label, setting in labelled
    ]
    figures = curve_figures(dataset, named_curves, penalized=penalized)
    if not figures:
        return []
    text = (
        "A line is the mean over seeds, and its band runs from the lowest seed to the highest. "
        "A line ends once more than half of its runs have stopped."
    )
    if len(drawn) < len(recorded):
        text += f" Of {len(recorded)} settings, the best {len(drawn)} are drawn."
    blocks: list[Block] = [text, *figures]
    sections = [Section(f"Curves on {dataset}", blocks)]
    if inside := inside_blocks(dataset, labelled):
        sections.append(Section(f"Inside the models on {dataset}", inside))
    return sections


def _legend_label(setting: Setting, drawn: Sequence[Setting]) -> str:
    """Only what tells the setting from the others, to keep the legend short."""
    same_model = [other for other in drawn if other.model == setting.model]
    parts = [
        f"{field.rpartition('.')[2]}={_cell(value)}"
        for field, value in setting.values.items()
        if any(other.values[field] != value for other in same_model)
    ]
    if not parts or len(same_model) < len(drawn):
        parts.insert(0, _cell(setting.model))
    return ", ".join(parts)
