"""The time to a held-out score of `HDPTopics`, beside tomotopy's HDP with the same priors."""

import time

import jax
import numpy as np
from timing import seconds
from workloads import Chain, documents, narrations

from gazezoo.inference import Beam
from gazezoo.models import HDPTopics, Sequences

SEEDS, SECONDS, FIRST_TOPICS = 3, (0.25, 0.5, 1, 2, 4, 8, 16), 12
OF_WORDS = 1 / 40


def score(words, topics, size, unseen):
    """Nats a word, each predicted from the earlier ones of its document. Only a sampler's labels enter."""
    counts = np.zeros((topics.max() + 1, size))
    np.add.at(counts, (topics, words), 1)
    used = counts.sum(1)
    probabilities, total = (counts + OF_WORDS) / (used[:, None] + size * OF_WORDS), 0.0
    for document in unseen:
        urn = used / used.sum()
        for word in document:
            terms = urn * probabilities[:, word]
            total += np.log(terms.sum() / urn.sum())
            urn += terms / terms.sum()
    return total / sum(map(len, unseen))


def ours(seen, size, seed):
    """A function that makes a sweep, and one that returns the words and their topics."""
    data = Sequences.from_arrays(words=seen, vocabulary_size=size)
    model = HDPTopics.for_data(data, word_concentration=OF_WORDS, learn=())
    kernel = Beam(model)
    chain = Chain(kernel, data, jax.random.key(seed))

    def labels():
        assert not chain.state.overflow.topics
        return np.asarray(data.words), np.asarray(chain.state.chain.labels.topic)

    return chain, labels


def theirs(seen, size, seed):
    import tomotopy

    peer = tomotopy.HDPModel(initial_k=FIRST_TOPICS, alpha=1, gamma=1, eta=OF_WORDS, seed=seed)
    for document in seen:
        peer.add_doc(list(map(str, document)))
    peer.optim_interval = 0
    peer.train(0, workers=1)

    def labels():
        words = np.array(list(map(int, peer.vocabs)))[np.concatenate([one.words for one in peer.docs])]
        return words, np.concatenate([one.topics for one in peer.docs])

    return lambda: peer.train(5, workers=1), labels


def main():
    if (data := narrations()) is None:
        return
    every, size = documents(data), data.vocabulary_size
    unseen, seen = every[::5], [one for index, one in enumerate(every) if index % 5]
    print("| Nats a held-out word, after | " + " | ".join(f"{limit} s" for limit in SECONDS) + " |")
    print("|---" * (len(SECONDS) + 1) + "|")
    for name, sampler in ("gazezoo", ours), ("tomotopy", theirs):
        sampler(seen, size, 0)[0]()  # Compiles.
        scores = np.zeros((SEEDS, len(SECONDS)))
        for seed in range(SEEDS):
            began = time.perf_counter()
            advance, labels = sampler(seen, size, seed)
            spent = time.perf_counter() - began
            for index, limit in enumerate(SECONDS):
                while spent < limit:
                    spent += seconds(advance)
                scores[seed, index] = score(*labels(), size, unseen)
        print(f"| {name} | " + " | ".join(f"{one:.3f}" for one in np.median(scores, 0)) + " |", flush=True)
