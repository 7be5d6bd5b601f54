"""Words and looks: what was looked at before a word multiplies the odds of a baseline that knows no gaze."""

from collections.abc import Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float, Int

Sites = Mapping[str, Array]
ODDS_PRIORS = {"null_odds": (10, 10), "label_odds": (1, 1 / 3), "area_odds": (1, 1), "name_odds": (1, 0.01)}
"""Each Gamma's shape and rate. The sampler needs whole shapes."""
_BETWEEN_PEOPLE_MS = 500.0


class LookData(eqx.Module):
    """Spoken words in blocks of one size, each block from one stimulus.

    A stimulus has its own areas, and its own columns: the words whose odds a look may change.

    Attributes:
        lags: Evenly spaced and rising, in ms before a word's onset.
        label: What each area is. Areas of several stimuli may share a label.
        name: The word that is each area's name, or -1.
        vocabulary: The word in each column.
        stimulus: That of each block.
        person: Who said each word.
        word: Its column.
        look: The area that was looked at, at each lag before it.
        baseline: Each column's chance without gaze. A row sums to 1.
        fitted: Whether the word counts. It is false for padding, and for words that are held out.
    """

    lags: Float[Array, " lags"]
    label: Int[Array, "stimuli areas"]
    name: Int[Array, "stimuli areas"]
    vocabulary: Int[Array, "stimuli columns"]
    stimulus: Int[Array, " blocks"]
    person: Int[Array, "blocks words"]
    word: Int[Array, "blocks words"]
    look: Int[Array, "blocks words lags"]
    baseline: Float[Array, "blocks words columns"]
    fitted: Bool[Array, "blocks words"]

    @property
    def sources(self) -> Int[Array, "blocks words sources"]:
        """The area at each lag, and last the one after all areas, which stands for no look."""
        return jnp.pad(self.look, ((0, 0), (0, 0), (0, 1)), constant_values=self.label.shape[1])

    @property
    def is_name(self) -> Bool[Array, "stimuli areas columns"]:
        """Whether the column's word is the area's name."""
        return self.name[..., None] == self.vocabulary[:, None]


class LookModel(eqx.Module):
    """Which look a word refers to, and how long the voice lags behind the eye.

    ::

        spans[p]   ~ Normal(span, between)
        k[p, l]    ∝ Normal(lags[l]; spans[p], spread)
        odds[a, w] = label_odds[label[a], w] * area_odds[a, w] * (name_odds if w is a's name)
        p(w)       ∝ baseline[w] * (null_odds[w] + sum_l k[person, l] * odds[look[l], w])

    The odds have Gamma priors. `span` is uniform over the lags, `spread` is uniform in logs, and `between` is
    half-normal with a scale of 500 ms. Gaze is only conditioned on. An instance is also a NumPyro model of
    a `LookData`, with those sites and `words`.

    Attributes:
        num_people: How many speakers the data number.
        num_labels: How many labels.
        num_words: How many different words.
        by_stimulus: Whether there are `area_odds`. Leave them out to predict new stimuli.
    """

    num_people: int = eqx.field(static=True)
    num_labels: int = eqx.field(static=True)
    num_words: int = eqx.field(static=True)
    by_stimulus: bool = eqx.field(static=True, default=True)

    def lag_priors(self, data: LookData) -> dict[str, dist.Distribution]:
        """Return the priors of `span`, `spread` and `between`."""
        first, second, last = data.lags[0], data.lags[1], data.lags[-1]
        return {
            "span": dist.Uniform(first, last),
            "spread": dist.LogUniform((second - first) / 2, last - first),
            "between": dist.HalfNormal(_BETWEEN_PEOPLE_MS),
        }

    def odds_shapes(self, data: LookData) -> dict[str, tuple[int, ...]]:
        """Return the shape of each site of odds."""
        shapes = {"null_odds": (self.num_words,), "label_odds": (self.num_labels, self.num_words)}
        own = {"area_odds": (*data.label.shape, data.vocabulary.shape[1])} if self.by_stimulus else {}
        return {**shapes, **own, "name_odds": ()}

    def factors(self, sites: Sites, data: LookData) -> dict[str, Float[Array, "..."]]:
        """Return each site's factor in the odds, which broadcasts to stimuli, areas and columns."""
        return {
            "label_odds": sites["label_odds"][data.label[..., None], data.vocabulary[:, None]],
            "area_odds": sites["area_odds"] if self.by_stimulus else jnp.ones(()),
            "name_odds": jnp.where(data.is_name, sites["name_odds"], 1),
        }

    def odds(self, sites: Sites, data: LookData) -> Float[Array, "stimuli areas_and_none columns"]:
        """Return the odds that each area gives each word, and in a last row those of no look."""
        label, area, name = self.factors(sites, data).values()
        return jnp.concatenate([label * area * name, sites["null_odds"][data.vocabulary[:, None]]], 1)

    def weights(self, sites: Sites, data: LookData) -> Float[Array, "blocks words sources"]:
        """Return the weight of each lag for a word's speaker, and last that of no look, which is 1."""
        own = jax.nn.softmax(-0.5 * ((data.lags - sites["spans"][:, None]) / sites["spread"]) ** 2)
        return jnp.pad(own, ((0, 0), (0, 1)), constant_values=1)[data.person]

    def probabilities(self, sites: Sites, data: LookData) -> Float[Array, "blocks words columns"]:
        """Return the chance of each column, given the looks."""
        odds = self.odds(sites, data)[data.stimulus[:, None, None], data.sources]
        chances = data.baseline * (self.weights(sites, data)[..., None] * odds).sum(-2)
        return chances / chances.sum(-1, keepdims=True)

    def __call__(self, data: LookData) -> None:
        sites = {name: numpyro.sample(name, prior) for name, prior in self.lag_priors(data).items()}
        of_people = dist.Normal(sites["span"], sites["between"]).expand([self.num_people])
        sites["spans"] = numpyro.sample("spans", of_people.to_event())
        for name, shape in self.odds_shapes(data).items():
            sites[name] = numpyro.sample(name, dist.Gamma(*ODDS_PRIORS[name]).expand(shape).to_event())
        words = dist.Categorical(self.probabilities(sites, data)).mask(data.fitted)
        numpyro.sample("words", words.to_event(), obs=data.word)
