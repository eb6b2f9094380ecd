"""The one exception, and the one warning, that users are meant to see."""

import warnings


class InputError(ValueError):
    """The input cannot be used. The message says what is wrong, where, and how to mend it."""


class OutskirtsWarning(UserWarning):
    """A flag, caution or note on a result or its input: what the command would have printed."""


def warn(message: str) -> None:
    """Tell the user now of something that no result will keep. The command prints it as a line."""
    warnings.warn(message, OutskirtsWarning, stacklevel=2)


def require(condition: object, message: str) -> None:
    """Raise `InputError` with the message unless the condition holds."""
    if not condition:
        raise InputError(message)


def check_seed(seed: int) -> None:
    """Refuse a seed that NumPy or scikit-learn would, before any long work."""
    require(0 <= seed < 2**32, f"`seed` must be from 0 to {2**32 - 1}, not {seed}.")
