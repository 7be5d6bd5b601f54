"""The stored tiny runs, and other kinds of fit cut from them, so that no test of a figure has to sample."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import gazezoo
from gazezoo._fit import scores
from gazezoo._fit.fitting import summarise
from gazezoo.features._study import encode, encoding_of
from gazezoo.inference import Draw
from gazezoo.models import Labels

AWKWARD = ["<script>", "$x$", "=1+1", r"$\broken{$", "_under", "皮疹", "طفح", "दाने"]
_FOLDER = Path(__file__).parents[1] / "fixtures" / "format-1"


def saved(kind):
    return gazezoo.load(_FOLDER / kind)


def saved_areas():
    """A fit to `support.areas.simulate(0)`, with a transition matrix for each participant."""
    return gazezoo.load(_FOLDER.with_name("format-2") / "phases")


def with_draws(fit, change, **fields):
    """The same tables, with every draw changed and matched with them anew."""
    kept = {sweep: [change(draw) for draw in draws] for sweep, draws in fit._run.kept.items()}
    return replace(fit, _run=replace(fit._run, kept=kept), _maps=None, **fields)


def refitted(fit, change=lambda draw, chain, number: draw, copies=1):
    """The fit that these draws would give, if there were so many `copies` of each and they were changed."""
    every = [draws for draws in fit._run.kept.values() for _ in range(copies)]
    kept = {
        fit._run.num_warmup + number + 1: [change(draw, chain, number) for chain, draw in enumerate(draws)]
        for number, draws in enumerate(every)
    }
    run, held = replace(fit._run, kept=kept, num_draws=len(kept)), fit.trials["held_out"].to_numpy()
    data = encode(fit._tables, encoding_of(fit.data)) if held.any() else fit.data
    make = partial(gazezoo.Fit, seed=fit.seed, _identity=fit._identity)
    found = summarise(
        make, fit.model, data, (fit.data, fit._held_out, held), run, fit.settings | {"consensus": True}
    )
    found.summary["warnings"] = []
    return found


def with_labels(draw, **labels):
    return draw._replace(labels=draw.labels._replace(**labels))


def last_draw(fit):
    return fit._run.draws[fit.summary["best_chain"] - 1][-1]


def _with_tables(fit, tables, dropped=(), **encoding):
    train = tables.select(~fit.trials["held_out"].to_numpy())
    data = encode(train, replace(encoding_of(fit.data), **encoding))
    traces = {name: trace for name, trace in fit._run.traces.items() if not any(d in name for d in dropped)}
    summary = fit.summary | {"r_hat": {name: fit.summary["r_hat"][name] for name in traces}}
    return replace(fit, _tables=tables, data=data, _run=replace(fit._run, traces=traces), summary=summary)


def _without(fit, stream, **fields):
    dropped = [level.name for level in fit.model.streams[stream].levels()]

    def less(entries, *names):
        return {name: value for name, value in entries.items() if name not in names}

    def drop(draw):
        parameters = replace(draw.parameters, parts=less(draw.parameters.parts, stream))
        return Draw(parameters, Labels(less(draw.labels, *dropped)))

    return with_draws(fit, drop, model=replace(fit.model, streams=less(fit.model.streams, stream)), **fields)


def without_words(fit):
    fit = _with_tables(fit, replace(fit._tables, words=fit._tables.words.clear()), ("topic", "word"))
    return _without(
        fit,
        "words",
        words=fit.words.clear(),
        topics=fit.topics.clear(),
        summary=fit.summary | {"n_topics": 0, "n_words": 0, "heldout_log_likelihood_per_word": None},
    )


def without_gaze(fit):
    tables = without_places(fit)._tables
    tables = replace(tables, gaze=tables.gaze[:, :0], features=(), is_saccade=())
    fit = _with_tables(fit, tables, ("states", "components"), scaler=None)
    return _without(
        fit,
        "gaze",
        steps=fit.steps.with_columns(state=pl.lit(None, pl.Int64), component=pl.lit(None, pl.Int64)),
        components=fit.components.clear(),
        summary=fit.summary | {"n_states": 0, "n_components": 0, "state_agreement": None},
    )


def without_places(fit):
    """As from bare arrays: no onsets, durations, x or y."""
    steps = fit._tables.steps.select("sequence", onset_ms=pl.lit(None, pl.Float64))
    return replace(fit, _tables=replace(fit._tables, steps=steps))


def with_one_chain(fit):
    best = slice(fit.summary["best_chain"] - 1, fit.summary["best_chain"])
    kept, traces = (
        {key: value[best] for key, value in part.items()} for part in (fit._run.kept, fit._run.traces)
    )
    summary = fit.summary | {"best_chain": 1, "phase_agreement": None, "state_agreement": None}
    run = replace(fit._run, kept=kept, traces=traces)
    return replace(fit, _run=run, summary=summary, settings=fit.settings | {"num_chains": 1})


def with_one_phase(fit):
    """Of a fit without words."""

    def flatten(draw):
        gaze = replace(
            draw.parameters.gaze, log_transitions=np.asarray(draw.parameters.gaze.log_transitions)[:, :1]
        )
        parameters = replace(
            draw.parameters, parts={"phases": {"log_transitions": np.zeros((2, 1))}, "gaze": gaze}
        )
        return Draw(parameters, draw.labels._replace(phase=np.zeros(len(draw.labels.phase), int)))

    steps, summary = fit.steps.with_columns(phase=1, p_phase_1=1.0), fit.summary | {"n_phases": 1}
    model = replace(fit.model, phases=replace(fit.model.phases, num_phases=1))
    model = model.map_streams(lambda stream: stream.updated(num_phases=1))
    return with_draws(fit, flatten, model=model, steps=steps, summary=summary)


def with_awkward_text(fit):
    """Its commonest words, and every participant, trial and stimulus, are renamed."""
    words = dict(
        zip(fit.topics.sort("rank", "topic")["word"].unique(maintain_order=True), AWKWARD, strict=False)
    )
    names = [pl.col("participant") + "<script>", pl.col("trial") + "$x$"]
    encoding = encoding_of(fit.data)
    encoding = replace(encoding, vocabulary=tuple(words.get(word, word) for word in encoding.vocabulary))
    tables = replace(fit._tables, words=fit._tables.words.with_columns(pl.col("word").replace(words)))
    return replace(
        fit,
        _tables=tables,
        data=encode(tables.select(~fit.trials["held_out"].to_numpy()), encoding),
        topics=fit.topics.with_columns(pl.col("word").replace(words)),
        words=fit.words.with_columns(pl.col("word").replace(words), *names),
        steps=fit.steps.with_columns(names),
        trials=fit.trials.with_columns(*names, pl.col("stimulus") + "</details>"),
    )


def with_classes(study, names):
    old = study._cohort.classes
    new = dict(zip(old, names, strict=True))
    columns = {f"p_{name}": f"p_{new[name]}" for name in old}
    return replace(
        study,
        _cohort=replace(study._cohort, classes=list(names)),
        summary=study.summary | {"classes": {new[name]: n for name, n in study.summary["classes"].items()}},
        predictions=study.predictions.with_columns(pl.col("label", "predicted").replace(new)).rename(columns),
    )


def without_anchors(fit):
    """End anchors name the phases' slots, so only a model without them can swap those."""
    return replace(fit, model=replace(fit.model, phases=replace(fit.model.phases, anchor_ends=False)))


def with_shuffled_slots(fit, seed):
    """Every draw of every chain numbers its phases, states, components and topics in its own way."""
    rng = np.random.default_rng(seed)

    def shuffle(draw):
        gaze, words = draw.parameters.gaze, draw.parameters.words
        sizes = (
            fit.model.num_phases,
            gaze.shared.max_states,
            gaze.shared.max_components,
            words.shared.max_topics,
        )
        phase, state, component, topic = orders = [rng.permutation(size) for size in sizes]

        def take(array, *orders):
            for axis, order in enumerate(orders):
                array = array if order is None else np.take(np.asarray(array), order, axis)
            return array

        def rest(order):
            return np.append(order, len(order))

        def start(order):
            return np.append(0, order + 1)

        gaze = replace(
            gaze,
            shared=replace(
                gaze.shared,
                log_weights=take(gaze.shared.log_weights, rest(state)),
                centres=take(gaze.shared.centres, state),
            ),
            log_transitions=take(gaze.log_transitions, None, phase, start(state), rest(state)),
            log_component_weights=take(gaze.log_component_weights, state, rest(component)),
            components=type(gaze.components)(*(take(part, state, component) for part in gaze.components)),
        )
        words = replace(
            words,
            shared=replace(
                words.shared,
                log_weights=take(words.shared.log_weights, rest(topic)),
                log_phase_weights=take(words.shared.log_phase_weights, phase, rest(topic)),
            ),
            log_topic_weights=take(words.log_topic_weights, None, phase, rest(topic)),
            log_words=take(words.log_words, topic),
        )
        transitions = take(draw.parameters.parts["phases"]["log_transitions"], start(phase), phase)
        parts = {"phases": {"log_transitions": transitions}, "gaze": gaze, "words": words}
        named = zip(("phase", "state", "component", "topic"), orders, strict=True)
        labels = Labels({name: np.argsort(order)[np.asarray(draw.labels[name])] for name, order in named})
        return Draw(replace(draw.parameters, parts=parts), labels)

    return with_draws(fit, shuffle)


def scores_of_whole_draws(fit):
    """Each chain's training score as the stored runs have it: of all its draws, with the words as drawn."""
    return [scores.pool(scores.of_draws(fit.model, draws, fit.data)).sum() for draws in fit._run.draws]
