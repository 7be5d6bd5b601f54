"""The Gibbs sweep of `LookModel`, and its NumPyro kernel."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from gazezoo.models._base.compile import compiled, full_precision
from gazezoo.models._looks import ODDS_PRIORS, LookData, LookModel, Sites
from gazezoo.models.toolkit.metropolis import choose
from gazezoo.models.toolkit.random import ChainKeys, categorical, normal, subkey, uniform

# A row is a Metropolis move. It says whether that changes the span, the spread, and the scale between people;
# whether each person's span is carried along; and whether each moves alone. Carrying them mixes where people
# differ little, and leaving them where each is well measured.
_MOVES = np.array([[1, 0, 0, 1, 0], [0, 1, 0, 0, 0], [0, 0, 1, 1, 0], *np.eye(5, dtype=int)[[4, 0, 2]]])
_ROUNDS, _FIRST_STEP, _ACCEPTANCE, _ADAPTATION = 3, 0.3, 0.4, 0.2
# The lags are held for one part in so many of the warm-up. They would stray until the odds have learned.
_HELD = 5
_BySource = Float[Array, "blocks words sources"]


class LookState(NamedTuple):
    """`sources`, `ratios` and `slopes` belong to the draw in the middle of the last sweep."""

    z: dict[str, Array]
    sources: _BySource
    """The chance that each word comes from the look at each lag, and last from none."""
    ratios: Float[Array, "blocks words"]
    """Each word's probability over its baseline."""
    slopes: Float[Array, "blocks words"]
    """The derivative of each word's log probability by its speaker's span."""
    steps: Float[Array, " moves"]
    i: Int[Array, ""]
    num_warmup: Int[Array, ""]
    rng_key: PRNGKeyArray


def _update_lags(
    key: PRNGKeyArray, model: LookModel, data: LookData, state: LookState, said: _BySource, total: _BySource
) -> tuple[Sites, Float[Array, " moves"]]:
    """Return the sites of the lags, moved with the sources summed out, and the sizes of the steps."""
    priors, reach, size = model.lag_priors(data), (data.lags[-1] - data.lags[0]) / 4, _ROUNDS * len(_MOVES)
    shape = size, model.num_people
    jumps = normal(subkey(key, "jump"), shape) * jnp.exp(normal(subkey(key, "size"), shape))

    def score(z: Sites) -> tuple[Float[Array, " people"], Float[Array, ""]]:
        weights = model.weights(z, data)
        # One pass for both sums is four times as fast as two.
        sums = jax.lax.reduce(
            (weights * said, weights * total), (0.0, 0.0), partial(jax.tree.map, jnp.add), [2]
        )
        words = jnp.where(data.fitted, jnp.log(sums[0] / sums[1]), 0)
        shared = sum(jnp.where(x.support(z[k]), x.log_prob(z[k]), -jnp.inf) for k, x in priors.items())
        own = norm.logpdf(z["spans"], z["span"], z["between"]).at[data.person].add(words)
        return own, shared + jnp.log(z["spread"] * z["between"])  # These two move in logs.

    def move(carry: Any, drawn: tuple[Array, Array, Array]) -> tuple[Any, None]:
        (z, (own, shared), steps), (kind, jump, height) = carry, drawn
        (span, spread, between, carried, alone), jump = jnp.asarray(_MOVES)[kind], jump * steps[kind]
        shift, stretch = span * reach * jump[0], jnp.exp(between * jump[0])
        along = carried * (shift + (stretch - 1) * (z["spans"] - z["span"])) + alone * reach * jump
        new = {"span": z["span"] + shift, "spread": z["spread"] * jnp.exp(spread * jump[0])}
        new |= {"between": z["between"] * stretch, "spans": z["spans"] + along}
        there = score(new)
        ratio = there[0] - own + carried * between * jump[0]
        accepted = jnp.where(alone, height < ratio, height[0] < ratio.sum() + there[1] - shared)
        kept = jax.tree.map(
            lambda a, b: jnp.where(accepted if a.ndim else accepted[0], a, b), (new, there), (z, carry[1])
        )
        tuning = _ADAPTATION * (state.i < state.num_warmup) * (accepted.mean() - _ACCEPTANCE)
        return (*kept, steps.at[kind].multiply(jnp.exp(tuning))), None

    z = {name: state.z[name] for name in (*priors, "spans")}
    drawn = jnp.arange(size) % len(_MOVES), jumps, jnp.log(uniform(subkey(key, "accept"), shape))
    (z, _, steps), _ = jax.lax.scan(move, (z, score(z), state.steps), drawn)
    return z, steps


def _update_odds(
    key: PRNGKeyArray, model: LookModel, data: LookData, z: Sites, area: Array, exposure: Array
) -> dict[str, Array]:
    """Return the sites with new odds, given each word's `area` and the `exposure` of each entry of `odds`."""
    z, stimulus, looked = dict(z), data.stimulus[:, None], area < data.label.shape[1]
    cell, word = (stimulus, jnp.where(looked, area, 0), data.word), data.vocabulary[stimulus, data.word]

    def draw(name: str, exposed: Array, at: tuple[Array, ...], hit: Array) -> Array:
        """A Gamma of a whole shape is a sum of exponentials: some for the prior, and one for each word."""
        (shape, rate), own = ODDS_PRIORS[name], subkey(key, name)
        prior = jnp.log(uniform(subkey(own, "prior"), (shape, *exposed.shape))).sum(0)
        words = jnp.where(hit & data.fitted, jnp.log(uniform(own, hit.shape)), 0)
        return -(prior.at[at].add(words) if at else prior + words.sum()) / (rate + exposed)

    def exposure_of(name: str) -> Array:
        first, second = (x for other, x in model.factors(z, data).items() if other != name)
        return exposure[:, :-1] * first * second

    exposed = jnp.zeros_like(z["null_odds"]).at[data.vocabulary].add(exposure[:, -1])
    z["null_odds"] = draw("null_odds", exposed, (word,), ~looked)
    pairs = data.label[..., None], data.vocabulary[:, None]
    exposed = jnp.zeros_like(z["label_odds"]).at[pairs].add(exposure_of("label_odds"))
    z["label_odds"] = draw("label_odds", exposed, (data.label[cell[:2]], word), looked)
    if model.by_stimulus:
        z["area_odds"] = draw("area_odds", exposure_of("area_odds"), cell, looked)
    exposed = (exposure_of("name_odds") * data.is_name).sum()
    return z | {"name_odds": draw("name_odds", exposed, (), looked & data.is_name[cell])}


@compiled()
@full_precision()
def sweep(model: LookModel, data: LookData, state: LookState) -> LookState:
    """Return the state after new lags, a source for each word, and new odds.

    An exponential for each word, whose rate is that word's normaliser, makes the odds conjugate.
    """
    key, odds, sources = subkey(state.rng_key, state.i), model.odds(state.z, data), data.sources
    said = odds[data.stimulus[:, None, None], sources, data.word[..., None]]
    by_area = jnp.einsum("bwc,bac->bwa", data.baseline, odds[data.stimulus])
    total = jnp.take_along_axis(by_area, sources, -1)
    moved, held = _update_lags(key, model, data, state, said, total), state.i < state.num_warmup // _HELD
    lags, steps = choose(held, ({name: state.z[name] for name in moved[0]}, state.steps), moved)

    def weighed(shift: Array) -> tuple[Array, tuple[Array, ...]]:
        weights = model.weights({**lags, "spans": lags["spans"] + shift}, data)
        own, every = weights * said, (weights * total).sum(-1)
        return own.sum(-1) / every, (weights, own, every)

    ratios, change, (weights, said, total) = jax.jvp(weighed, (jnp.zeros(()),), (jnp.ones(()),), has_aux=True)

    source = categorical(uniform(subkey(key, "source"), total.shape), jnp.log(said))
    area = jnp.take_along_axis(sources, source[..., None], -1)[..., 0]
    waits = jnp.where(data.fitted, -jnp.log(uniform(subkey(key, "wait"), total.shape)) / total, 0)
    block, word, _ = jnp.indices(sources.shape, sparse=True)
    by_area = jnp.zeros_like(by_area).at[block, word, sources].add(waits[..., None] * weights)
    exposure = jnp.zeros_like(odds).at[data.stimulus].add(jnp.einsum("bwa,bwc->bac", by_area, data.baseline))
    z = _update_odds(key, model, data, {**state.z, **lags}, area, exposure)
    of_words = said / said.sum(-1, keepdims=True), ratios, data.fitted * change / ratios
    return LookState(z, *of_words, steps, state.i + 1, state.num_warmup, state.rng_key)


@compiled()
def _start(model: LookModel, data: LookData, key: PRNGKeyArray, num_warmup: int) -> LookState:
    """Return a state with wide lags somewhere near the middle, and the odds at their priors' means."""
    reach = (data.lags[-1] - data.lags[0]) / 4
    span = data.lags[0] + reach * (1.5 + uniform(subkey(key, "start")))
    spans = span + reach / 10 * normal(subkey(key, "people"), (model.num_people,))
    z = {"span": span, "spread": jnp.maximum(reach, data.lags[1] - data.lags[0]), "between": reach / 10}
    z |= {k: jnp.full(x, np.divide(*ODDS_PRIORS[k]), float) for k, x in model.odds_shapes(data).items()}
    blank, steps = jnp.zeros(data.word.shape), jnp.full(len(_MOVES), _FIRST_STEP, float)
    of_words = jnp.zeros(data.sources.shape), blank, blank
    return LookState(z | {"spans": spans}, *of_words, steps, jnp.int32(0), jnp.int32(num_warmup), key)


class LookGibbs(MCMCKernel):  # type: ignore[misc]
    """A Gibbs sampler for `LookModel`, for `numpyro.infer.MCMC` with any `chain_method`.

    The lags move by Metropolis steps, whose sizes adapt in the warm-up alone. The extra field `sources` has
    each word's chance of coming from the look at each lag, and last from none. `ratios` has its probability
    over its baseline, also where it is held out.
    """

    sample_field = "z"
    default_fields = ("z",)

    def __init__(self, model: LookModel) -> None:
        self.model = model

    def init(
        self, rng_key: ChainKeys, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> LookState:
        data = model_args[0] if model_args else model_kwargs["data"]
        start = partial(_start, self.model, data, num_warmup=num_warmup)
        state: LookState = (start if is_prng_key(rng_key) else jax.vmap(start))(rng_key)
        return state._replace(z=state.z | dict(init_params or {}))

    def sample(self, state: LookState, model_args: Any, model_kwargs: Any) -> LookState:
        data = model_args[0] if model_args else model_kwargs["data"]
        step = partial(sweep, self.model, data)
        return (step if is_prng_key(state.rng_key) else jax.vmap(step))(state)
