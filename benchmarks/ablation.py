"""The ablation of Zheng et al. (2020): which samplers find 4 states of 4 components each?

Every chain gets its own data set, and starts at random from 2 states of 2 components.
Usage: python benchmarks/ablation.py [FIGURE.png]
"""

import sys

import jax
import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import adjusted_rand_score

from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge, Start, run_chains
from gazezoo.models import Capacity, PhaseHMM, Sequences

CHAINS, SWEEPS, SEQUENCES, STEPS = 10, 200, 50, 50
CORNERS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
START = Start(states=2, components=2, states_by="random")
ROOM = Capacity(states=12, components=24)
SAMPLERS = {
    "SMS": (SMS, ROOM),
    "Split-merge": (SplitMerge, ROOM),
    "Beam": (Beam, ROOM),
    "Blocked": (BlockedGibbs, Capacity(states=4, components=4)),
}


def simulate(rng):
    """States stay with probability 0.7. The component is drawn afresh at every step."""
    moves = rng.choice(4, (SEQUENCES, STEPS), p=[0.7, 0.1, 0.1, 0.1])
    state = (rng.integers(4, size=(SEQUENCES, 1)) + moves.cumsum(1)) % 4
    component = rng.integers(4, size=state.shape)
    points = 4.5 * CORNERS[state] + 1.5 * CORNERS[component] + rng.normal(0, 0.5**0.5, (*state.shape, 2))
    return Sequences.from_arrays(points), state.ravel(), component.ravel()


def judge(labels, state, component):
    """Large states and components hold 1% of the steps; tiny ones come and go in the true posterior."""
    sizes = np.zeros((labels.state.max() + 1, labels.component.max() + 1))
    np.add.at(sizes, (labels.state, labels.component), 1 / len(state))
    large = sizes.sum(1) >= 0.01
    of_states = adjusted_rand_score(state, labels.state)
    of_components = adjusted_rand_score(4 * state + component, 1000 * labels.state + labels.component)
    states_right = large.sum() == 4 and of_states > 0.95
    all_right = states_right and ((sizes[large] >= 0.01).sum(1) == 4).all()
    return of_states, of_components, states_right, all_right


def run(sampler, capacity, chain):
    data, *truth = simulate(np.random.default_rng(chain))
    kernel = sampler(PhaseHMM.for_data(data, 1, preset="published"), start=START, capacity=capacity)
    history = []
    for sweep in run_chains(jax.random.key(chain)[None], kernel, data, num_sweeps=SWEEPS):
        labels = jax.device_get(sweep.states[0].labels)
        history.append(judge(labels, *truth))
    return np.array(history), np.asarray(data.gaze), labels


def draw(top, bottom, name, histories, points, labels):
    colours = np.array(["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000"])
    state = np.unique(labels.state, return_inverse=True)[1]
    top.scatter(*points.T, s=2, c=colours[state % len(colours)], linewidths=0)
    component = 1000 * labels.state + labels.component
    means = [points[component == c].mean(0) for c in np.unique(component) if np.mean(component == c) >= 0.01]
    top.scatter(*np.transpose(means), marker="+", c="black", s=40)
    top.set(title=name, xticks=[], yticks=[], aspect="equal")
    bottom.plot(np.arange(1, SWEEPS + 1), histories[..., 0].T, color="#0072B2", alpha=0.5, linewidth=1)
    bottom.set(xlabel="Sweep", ylim=(-0.03, 1.03))


def main(figure_path=None):
    figure, axes = plt.subplots(2, len(SAMPLERS), figsize=(10, 5), sharey="row", layout="constrained")
    print("| Sampler | States right | All 4 x 4 right | ARI of states | ARI of components |")
    for (name, sampler), column in zip(SAMPLERS.items(), axes.T, strict=True):
        histories, points, labels = zip(*(run(*sampler, c) for c in range(CHAINS)), strict=True)
        histories = np.array(histories)
        states, components = np.median(histories[:, -1, :2], 0)
        right, whole = histories[:, -1, 2:].sum(0)
        print(f"| {name} | {right:.0f} | {whole:.0f} | {states:.2f} | {components:.2f} |", flush=True)
        draw(*column, name, histories, points[0], labels[0])
    axes[0, 0].set_ylabel(f"First chain at sweep {SWEEPS}:\nstates (colour), components (+)")
    axes[1, 0].set_ylabel(f"Adjusted Rand index\nof the states, {CHAINS} chains")
    if figure_path:
        figure.savefig(figure_path, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
