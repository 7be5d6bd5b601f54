"""States and topics are ordinary streams: any number of them, under any name, and made of public parts."""

import ast
import re
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from sklearn.metrics import adjusted_rand_score

import gazezoo
from gazezoo import GazezooWarning, InputError
from gazezoo.inference import SMS, Beam, Move, Start, run_chains, split_merge_states
from gazezoo.inference._kernels.samplers import default_kernel
from gazezoo.inference.testing import invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import Capacity, Observed, Sequences, States, Stream, Topics, compose
from support import many_streams

KEY, SOURCE = jax.random.key(0), Path(__file__).parents[2]
OF_TOPICS = [*SOURCE.glob("models/_streams/topics/*.py"), *SOURCE.glob("inference/_moves/topic_*.py")]
LIVELY_TOPICS = {"topic_concentration": 0.5, "context_topic_concentration": 0.8, "word_concentration": 0.5}
LIVELY_STATES = {"mixtures": False, "transition_concentration": 1.5, "component_scale": 1.5}


def private_names(source, allowed=()):
    """What it imports from a private module, and the private attributes that it reads of other objects."""
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and not node.module.startswith(("__future__", *allowed)):
            found += [path for one in node.names if "._" in (path := f"{node.module}.{one.name}")]
        elif isinstance(node, ast.Attribute) and re.match("_(?!_|replace)", node.attr):
            found += [] if ast.unparse(node.value) == "self" else [ast.unparse(node)]
    return found


@pytest.mark.parametrize("stream", ["states/*.py", "topics/*.py", "observed.py"])
def test_a_built_in_stream_uses_nothing_private_of_the_core(stream):
    own = f"gazezoo.models._streams.{stream.partition('/')[0]}"
    sources = [path.read_text() for path in SOURCE.glob(f"models/_streams/{stream}")]
    assert sources
    assert [name for source in sources for name in private_names(source, [own])] == []
    assert private_names("from gazezoo.models._part import Part\nmodel._map_kept") != []


@pytest.fixture
def copied_topics(tmp_path, monkeypatch):
    """The source of `Topics` and its move as a package of a user's, in which only the imports differ."""
    (package := tmp_path / "my_topics").mkdir()
    for path in OF_TOPICS:
        source = re.sub(
            r"gazezoo\.(models\._streams\.topics|inference\._moves)", "my_topics", path.read_text()
        )
        source = re.sub(
            r"(from gazezoo.models import .*), Topics\n", r"\1\nfrom my_topics.stream import Topics\n", source
        )
        move = "from my_topics.topic_split_merge import split_merge_topics as move; return (move,)"
        source = source.replace('return ("split_merge_topics",)', move)
        assert private_names(source) == []
        (package / path.name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    return import_module("my_topics.stream").Topics


@pytest.mark.slow
def test_a_copy_of_topics_outside_the_package_passes_the_kit_and_fits(copied_topics, tmp_path):
    assert not issubclass(copied_topics, Topics)
    like = tiny_layout(0, 3, words=("said",))
    kernel = Beam(compose(like, phases=2, said=copied_topics(**LIVELY_TOPICS)), capacity=Capacity(topics=20))
    assert kernel.sweep[1].function.__module__ == "my_topics.topic_split_merge"
    invariance_test(kernel, like=like).check("said.topics", "said_split_merge_topics")

    data, truth = many_streams.simulate()
    model = compose(data, phases=2, said=copied_topics())
    gazezoo.fit(model, data, **many_streams.SHORT).save(tmp_path / "run")
    fit = gazezoo.load(tmp_path / "run", model=model)
    assert adjusted_rand_score(fit.steps["phase"], truth["phase"]) > 0.85
    for (_, topic), words in fit.topics.filter(fit.topics["probability"] > 0.1).group_by("stream", "topic"):
        assert (words["word"].cast(int) // 5).n_unique() == 1, topic


@pytest.mark.slow
@pytest.mark.optimised
def test_two_streams_of_states_and_one_of_words_are_invariant_and_a_wrong_prior_is_caught():
    like = tiny_layout(0, 3, columns={"left": 1, "right": 2}, words=("said",))

    def model(stickiness):
        left = States(state_concentration=0.6, **LIVELY_STATES)
        right = States(num_states=2, state_stickiness=stickiness, **LIVELY_STATES)
        return compose(like, phases=2, left=left, right=right, said=Topics(**LIVELY_TOPICS), learn=())

    right, wrong = (Beam(model(x), capacity=Capacity(left_states=18, topics=18)) for x in (0.5, 3.0))
    invariance_test(right, like=like).check("left.states", "right.states", "said.topics", "phase changes")
    assert invariance_test(wrong, model(0.5), like).worst > LIMIT


@pytest.mark.long
def test_a_mesh_draws_what_one_device_draws_of_every_stream():
    with jax.enable_x64():
        data = many_streams.simulate()[0]
        kernel, mesh = Beam(many_streams.model_for(data)), jax.make_mesh((4,), ("sequences",))
        alone, spread = (list(run_chains(KEY, kernel, data, num_sweeps=5, mesh=x))[-1] for x in (None, mesh))
        for ours, theirs in zip(*(jax.tree.leaves((x.draws, x.sites)) for x in (alone, spread)), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-7)


@pytest.mark.parametrize(
    ("stream", "traced"), [(States(mixtures=False), {"state"}), (Topics(), {"topic"}), (Observed(), set())]
)
def test_a_model_traces_only_the_code_of_its_own_streams(stream, traced):
    # No other test has this shape, so nothing has been traced before.
    data, files = Sequences.from_arrays(columns={"x": np.arange(13)[None] % 3}), set()
    kernel = Beam(compose(data, phases=2, x=stream))
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        jax.eval_shape(lambda: kernel.sample(kernel.init(KEY, 0, None, (data,), {}), (data,), {}))
    finally:
        sys.setprofile(None)
    paths = " ".join(Path(name).as_posix() for name in files)
    assert {*re.findall(r"/(?:_streams|_moves)/(state|topic)", paths)} == traced


def test_each_move_names_its_stream():
    data = many_streams.simulate()[0]
    model = compose(data, phases=2, left=States(), right=States(mixtures=False), said=Topics())
    assert default_kernel(model) is SMS
    assert [(move.name, dict(move.options)["stream"]) for move in SMS(model).moves] == [
        ("left_split_merge", "left"),
        ("left_split_merge_states", "left"),
        ("right_split_merge_states", "right"),
        ("left_regroup", "left"),
        ("said_split_merge_topics", "said"),
    ]
    state = jax.eval_shape(lambda: model.simulate(KEY, data).state)
    with pytest.raises(InputError, match=r"2 streams of States\. Name one of left, right with stream="):
        Move(split_merge_states)(KEY, model, state, data)


def test_groups_that_no_stream_uses_are_not_ignored_in_silence():
    data = tiny_layout(0, 3, columns={"eeg": 1}, groups=True)
    with pytest.warns(GazezooWarning, match="2 groups, which play no part"):
        compose(data)
    assert compose(data, eeg=States()).num_groups == 2


class Level(Stream):
    """Its conjugate draw takes a missing value for 0, if it is careless."""

    careless: bool = False

    def priors(self):
        return {"mean": dist.Normal()}

    def distribution(self, values, phase, inputs):
        return dist.Normal(values["mean"])

    def update(self, key, values, labels, data):
        column = data.columns[self.name]
        precision = 1 + (~jnp.isnan(column) | self.careless).sum()
        return {"mean": jnp.nansum(column) / precision + jax.random.normal(key) / jnp.sqrt(precision)}


def test_the_kit_catches_a_stream_that_takes_nan_for_0_and_says_how_small_an_error_it_sees():
    like = tiny_layout(0, columns={"x": 1})
    right, wrong = (Beam(compose(like, phases=1, x=Level(careless))) for careless in (False, True))
    assert invariance_test(wrong, like=like).worst > LIMIT
    few, many = (invariance_test(right, like=like, num_chains=size) for size in (1000, 4000))
    assert few.passed
    assert many.passed
    assert few.resolution / many.resolution == pytest.approx(2, rel=0.15)
    assert f"{many.resolution:.2g} standard deviations" in repr(many)


def test_a_stream_that_may_sum_in_its_own_way_is_not_spread_over_devices():
    data, mesh = many_streams.simulate()[0], jax.make_mesh((2,), ("sequences",), devices=jax.devices()[:2])
    kernel = Beam(compose(data, left=type("Mine", (Observed,), {})()))
    with pytest.raises(InputError, match="Mine, which does not set takes_padding, needs all sequences"):
        run_chains(KEY, kernel, data, mesh=mesh)


def test_the_default_kernel_makes_the_moves_of_unlike_streams():
    model = compose(many_streams.simulate()[0], left=States(dynamics=False), right=States(mixtures=False))
    assert [move.name for move in default_kernel(model)(model).moves] == [
        "left_split_merge",
        "right_split_merge_states",
    ]


def test_a_move_that_a_stream_names_wrongly_is_not_dropped():
    mine = type("Mine", (Topics,), {"default_moves": lambda _: ("split_merge_topic",)})
    with pytest.raises(InputError, match="Did you mean 'split_merge_topics'"):
        Beam(compose(many_streams.simulate()[0], said=mine()))


def test_one_streams_capacity_leaves_the_others_room_to_start():
    model = compose(many_streams.simulate()[0], left=States(), right=States())
    capacity = model.capacity(Capacity(left_states=40), Start(states=30))
    assert (capacity.left_states, capacity.right_states, capacity.left_components) == (40, 36, 16)


def test_a_stream_gets_other_keys_for_its_labels_and_its_values():
    class Twice(Observed):
        def simulate_labels(self, key, parameters, given, data):
            return given._replace(first=jax.random.uniform(key))

        def simulate_channel(self, key, parameters, labels, data, known=0):
            gap = jax.random.uniform(key) - labels.first
            return replace(data.channels[self.name], values=jnp.full((data.num_steps, 1), gap))

    like = tiny_layout(0, columns={"x": 1})
    assert compose(like, phases=1, x=Twice("diagonal")).simulate(KEY, like).data.column("x").all()


@pytest.mark.parametrize(("warmup", "lenient"), [(300, 200), (1000, 200), (90, 60)])
def test_the_warm_up_ends_with_exact_sweeps(warmup, lenient):
    data = tiny_layout(0, columns={"x": 1})
    kernel = Beam(compose(data, phases=1, x=Level()))
    assert kernel.init(KEY, warmup, None, (data,), {}).lenient_sweeps == lenient
