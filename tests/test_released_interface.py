"""What the first release offered must go on existing. Add to these tables, and never remove."""

import inspect
import operator

import flax.linen as nn
import jax
import numpy as np
import pytest

import lidjax
from lidjax import models
from lidjax.cli import main
from lidjax.measures.summary import SUMMARY_KEYS
from lidjax.runs.config.configuration import flatten, load_config

# The parameters before a "*" keep their positions.
PARAMETERS = {
    "Dataset": "* name node_ids graph features labels class_names splits notes",
    "Estimate": "value per_node valid nodes interval",
    "Neighbors": "indices distances",
    "PreparedGraph": "graph * directed",
    "Split": "train val test",
    "adjusted_homophily": "graph labels * mask num_classes",
    "as_graph": "graph * num_nodes",
    "ball_sizes": "graph radius * nodes edge_mask directed",
    "feature_smoothness": "graph x * convention",
    "information_gain": "graph x * bins",
    "knn": "x k * queries mask metric skip_copies memory_gb",
    "label_informativeness": "graph labels * mask num_classes",
    "label_smoothness": "graph labels * mask convention",
    "lid": "x k * queries mask metric estimator aggregate convention sample key memory_gb",
    "lid_from_distances": "distances * estimator aggregate convention",
    "load": "source * features labels",
    "noise_power": "graph aggregator",
    "prepare": "graph * directed",
    "rlid_penalty": "h k * mask form key num_queries",
    "slid": "graph r * nodes edge_mask directed power method key convention sample registers",
    "models.CSGNN": (
        "* num_classes feature_smoothness hidden layers dropout drop_edge residual norm project "
        "attention dropping concatenate flip_sign rescale attention_rate"
    ),
    "models.CSGNN.__call__": "self graph x * train labels topology",
    "models.GAT": (
        "* num_classes hidden layers dropout input_dropout drop_edge residual norm head heads "
        "output_heads"
    ),
    "models.GAT.layer": "self edges h width * name last train",
    "models.GAT.__call__": "self graph x * train",
    "models.GCN": "* num_classes hidden layers dropout input_dropout drop_edge residual norm head",
    "models.GCN.layer": "self edges h width * name",
    "models.GCN.structure": "self graph num_nodes train",
    "models.GCN.activation": "self h",
    "models.GCN.__call__": "self graph x * train",
    "models.GCN.rate_factors": "self",
    "models.GCN.decay_factors": "self",
    "models.GCN.rows": "self x",
    "models.GCN.drop": "self x rate train",
    "models.GCN.edges": "self graph num_nodes drop_rate train",
    "models.GCNII": "* num_classes hidden layers dropout drop_edge alpha theta kernel_decay",
    "models.GCNII.__call__": "self graph x * train",
    "models.MLP": "* num_classes hidden layers dropout input_dropout drop_edge residual norm head",
    "models.MLP.__call__": "self graph x * train",
    "models.GraphSAGE": (
        "* num_classes hidden layers dropout input_dropout drop_edge residual norm head "
        "aggregator samples"
    ),
    "models.GraphSAGE.__call__": "self graph x * train",
    "models.LabelPropagation": "* num_classes steps alpha",
    "models.LabelPropagation.__call__": "self graph x * labels train",
    "models.LogisticRegression": "* num_classes",
    "models.LogisticRegression.__call__": "self graph x * train",
    "models.Output": "logits representation",
    "models.SplineCNN": (
        "* num_classes hidden layers dropout input_dropout drop_edge residual norm head"
    ),
    "models.SplineCNN.__call__": "self graph x * train",
    "models.graphwave": "graph nodes",
    "models.struc2vec": "graph * seed compress prune max_hops walks length epochs",
    "models.topology_features": "graph * hops scale",
    "training.Result": "variables best_epoch epochs val test rlid curves diverged",
    "training.Run": "model variables task split settings",
    "training.Run.predict": "self",
    "training.Settings": (
        "* learning_rate weight_decay rlid_weight epochs patience score stop_on rlid_form rlid_k "
        "rlid_queries rlid_every batch_size fanout"
    ),
    "training.State": "variables optimizer key epoch loss",
    "training.Task": "graph features labels inputs",
    "training.View": "rlid energy rank slid",
    "training.fit": "model task split key settings",
    "training.init": "model task split key",
    "training.load_run": "workdir seed where",
    "training.look_inside": "model variables task split",
    "training.make_task": "graph features labels *",
    "training.per_class_split": "labels seed * train val",
    "training.predict": "model variables task split settings",
    "training.random_split": "labels seed * train val test",
    "training.step": "model state task split settings",
}
FLAGS = {
    "measure": "--features --labels -k -r --directed --convention --json --out --sample --exact",
    "run": "--config --workdir --shard --coordinator --process",
}
CONFIG_FIELDS = {
    "quickstart": "grid.train.rlid_weight",
    "train": (
        "data.features data.labels data.scaling data.source data.split data.test data.train "
        "data.train_per_class data.val data.val_per_class experiment first_seed model.drop_edge "
        "model.dropout model.head model.hidden model.input_dropout model.layers model.name "
        "model.norm model.residual run.checkpoint_seconds run.group_size run.memory_gb seeds "
        "train.batch_size train.epochs train.fanout train.learning_rate train.patience "
        "train.rlid_every train.rlid_form train.rlid_k train.rlid_queries train.rlid_weight "
        "train.score train.stop_on train.weight_decay trials"
    ),
    "tuned": "model.alpha model.kernel_decay model.theta",
    "benchmarks": "calls cases give_up_factor run.warm_together seconds",
    "papers": (
        "budget.ablated budget.batch_size budget.changed_epochs budget.epochs budget.hidden "
        "budget.large_epochs budget.layers budget.paired_seeds budget.penalties budget.rlid_every "
        "budget.rlid_queries budget.seeds budget.settings budget.short_epochs budget.struc2vec "
        "budget.tiny budget.topology_hops studies"
    ),
    "beyond": (
        "budget.epochs budget.hashes budget.hidden budget.paired_seeds budget.repeats "
        "budget.seeds budget.tiny studies"
    ),
    "train:gcn": "model.name",
    "train:gat": "model.heads model.output_heads",
    "train:gcnii": "model.alpha model.kernel_decay model.theta",
    "train:splinecnn": "model.name",
    "train:csgnn": (
        "model.attention model.attention_rate model.concatenate model.dropping model.flip_sign "
        "model.narrow_context model.project model.rescale model.topology model.topology_hops"
    ),
    "train:sage_gcn": "model.samples",
    "train:sage_mean": "model.samples",
    "train:sage_lstm": "model.samples",
    "train:sage_pool": "model.samples",
    "train:mlp": "model.name",
    "train:logistic": "model.name",
    "train:label_propagation": "model.alpha model.steps",
    "train:graphwave": "model.name",
    "train:struc2vec": "model.name",
}
JSON_KEYS = {
    "measure": (
        "nodes edges flid flid_valid flid_harmonic slid slid_valid feature_smoothness "
        "label_smoothness adjusted_homophily label_informativeness dimension dimension_low "
        "dimension_high dimension_k dimension_level"
    ),
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters_keep_their_names_and_positions(name):
    positional, _, keywords = PARAMETERS[name].partition("*")
    parameters = inspect.signature(operator.attrgetter(name)(lidjax)).parameters
    by_position = [key for key, p in parameters.items() if p.kind == p.POSITIONAL_OR_KEYWORD]
    assert by_position[: len(positional.split())] == positional.split()
    assert set(keywords.split()) <= set(parameters)


@pytest.mark.parametrize("command", FLAGS)
def test_commands_keep_their_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(FLAGS[command].split()) <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize("name", CONFIG_FIELDS)
def test_configs_keep_their_fields(name):
    assert set(CONFIG_FIELDS[name].split()) <= set(flatten(load_config(name)))


def test_the_summary_keeps_its_keys():
    assert set(JSON_KEYS["measure"].split()) <= set(SUMMARY_KEYS)


def test_a_subclass_of_a_model_can_replace_its_structure_and_its_layer():
    class Wider(models.GCN):
        def structure(self, graph, num_nodes, train):
            return self.edges(graph, num_nodes, drop_rate=0.0, train=train), 2

        def layer(self, edges, h, width, *, name, last, train):
            matrix, factor = edges
            return matrix @ nn.Dense(width if last else factor * width, name=name)(h)

    model, graph = Wider(num_classes=2, hidden=3), lidjax.as_graph(([0, 1], [1, 2]))
    x = np.ones((3, 4), "f")
    output, _ = jax.eval_shape(lambda: model.init_with_output(jax.random.key(0), graph, x))
    assert (output.representation.shape, output.logits.shape) == ((3, 6), (3, 2))
