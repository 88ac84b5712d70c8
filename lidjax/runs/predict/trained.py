"""`load_run` and `Run`: a trained run, out of its work folder."""

import dataclasses
import os
import warnings
from typing import Any, overload

import flax.linen as nn

from lidjax.data.dataset import Dataset, Split
from lidjax.errors import InputError
from lidjax.models import Output
from lidjax.runs.config.configuration import section
from lidjax.runs.predict import prediction
from lidjax.runs.predict.finding import Where, open_run
from lidjax.runs.predict.prediction import Prediction
from lidjax.runs.predict.saved import SavedRun, load_training_data, restore_variables
from lidjax.runs.train import recipe
from lidjax.trainer import batches
from lidjax.trainer.settings import Settings
from lidjax.trainer.task import Task


@dataclasses.dataclass(frozen=True)
class Run:
    """A trained model with the data that it was trained on. `load_run` makes it.

    If that data can no longer be read, `variables`, `task` and `dataset` are None. The run still
    predicts on data that it is given.

    Attributes:
        model: The flax module.
        variables: Its variables at the best validation epoch.
        task: The training data, as the model got it.
        split: The nodes that it was trained, chosen and tested on.
        settings: The trainer's settings.
        dataset: The training data as it reads today, with the id of each row of `task`.
        notes: What has changed since training.
        saved: What the run stored about its data, for `predict`.

    >>> import jax, lidjax
    >>> from lidjax import models, training
    >>> data = lidjax.load(features=[[0.0], [1.0]] * 5, labels=[0, 1] * 5)
    >>> task = training.make_task(None, data.features, data.labels)
    >>> split = training.random_split(data.labels, seed=0)
    >>> model = models.LogisticRegression(num_classes=2)
    >>> variables = training.init(model, task, split, jax.random.key(0)).variables
    >>> training.Run(model, variables, task, split, training.Settings()).predict().logits.shape
    (10, 2)
    """

    model: nn.Module
    variables: Any
    task: Task | None
    split: Split
    settings: Settings
    dataset: Dataset | None = None
    notes: tuple[str, ...] = ()
    saved: SavedRun | None = dataclasses.field(default=None, repr=False)

    @overload
    def predict(self, dataset: None = None, *, features: None = None) -> Output: ...

    @overload
    def predict(self, dataset: Any, *, features: Any = None, **options: Any) -> Prediction: ...

    def predict(
        self, dataset: Any = None, *, features: Any = None, **options: Any
    ) -> Output | Prediction:
        """Predicts on the same graph, a grown one or a new one, without dropout.

        The data is prepared as in training: columns are matched by name, and are scaled by the
        training data's means and spreads. Its labels, if it has any, are not used.

        Args:
            dataset: A `Dataset`, such as `run.dataset`. Or any other source that `lidjax.load`
                takes, which is then read with the run's own reading options.
            features: As for `lidjax.load`.
            **options: Reading options of `lidjax.load`, where they differ from the run's.

        Returns:
            A `Prediction`, by node id. Without arguments, the model's plain `Output` on `task`.
        """
        if dataset is None and features is None:
            if self.task is None:
                raise InputError(" ".join(self.notes))
            return batches.predict(self.model, self.variables, self.task, self.split, self.settings)
        if self.saved is None:
            raise InputError("Only a run from load_run knows how to prepare other data.")
        if not isinstance(dataset, Dataset) or features is not None:
            dataset = prediction.load_as_in_training(self.saved, dataset, features, **options)
        return prediction.predict(self.saved, dataset, self.variables)


def load_run(workdir: str | os.PathLike[str], seed: int = 0, where: Where = None) -> Run:
    """A finished run of `lidjax run`, at its best validation epoch.

    It works from any directory. If the data has changed or is gone, it warns. The run then still
    has the split that it was trained on.

    Args:
        workdir: The work folder.
        seed: The run's seed.
        where: After a sweep or with several models, "best" for the best mean validation score.
            Or columns of results.csv, such as `{"model": "gcn", "train.learning_rate": 0.01}`,
            for the best of the runs that have those values.

    >>> import contextlib, io, tempfile
    >>> from lidjax import cli, training
    >>> flags = "--config=train:logistic --config.seeds=1 --config.train.rlid_every=0".split()
    >>> with tempfile.TemporaryDirectory() as workdir, contextlib.redirect_stdout(io.StringIO()):
    ...     status = cli.main(["run", *flags, "--workdir", workdir])
    ...     run = training.load_run(workdir, seed=0)
    >>> run.predict(run.dataset).probabilities.shape
    (1000, 4)
    """
    saved = open_run(workdir, seed, where)
    fields, trained_on = saved.record.fields, saved.trained_on
    settings = Settings(**section(fields, "train"))
    try:
        dataset, changes = load_training_data(saved)
        made, split, _ = prediction.prepare_as_in_training(saved, dataset)
    except InputError as error:
        model_fields = section(fields, "model") | dict(trained_on.preparation.model_fields)
        model = recipe.build_model(model_fields, len(trained_on.class_names))
        notes = (*saved.notes, f"The training data has changed or is gone. {error}")
        run = Run(model, None, None, saved.split, settings, None, notes, saved)
    else:
        variables, notes = restore_variables(saved.record, made, split), (*saved.notes, *changes)
        run = Run(made.model, variables, made.task, split, settings, dataset, notes, saved)
    for note in run.notes:
        warnings.warn(note, stacklevel=2)
    return run
