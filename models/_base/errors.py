"""The error and the warning that every layer of gazezoo raises."""


class InputError(ValueError):
    """Data or a setting that cannot be used. The message names the cause and what to do."""


class GazezooWarning(UserWarning):
    """Something was left out, approximated or not to be trusted. The message says what."""
