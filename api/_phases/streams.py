"""What a phase study says of its stream of words, which it may lack."""

from gazezoo.models import SequenceModel


def uses_stimulus(model: SequenceModel) -> bool:
    """Return whether the topics' weights vary by context."""
    return bool(getattr(model.streams.get("words"), "contexts", False))
