"""What bayesev raises and warns."""


class InputError(ValueError):
    """The data or the arguments cannot be used; the message names the cause."""

    def __init__(self, cause: str, advice: str = "") -> None:
        """`advice` is a further sentence, which a caller may leave out where it does not apply."""
        super().__init__(f"{cause}. {advice}" if advice else cause)
        self.cause = cause


class NoMLEError(InputError):
    """The likelihood has no interior maximum."""


class ImproperPosteriorError(InputError):
    """The posterior has infinite mass under this prior and these data."""


class SuspectValuesError(InputError):
    """A few values are implausible beside the rest; the message names them and the remedies."""


class TooFewValuesError(InputError):
    """The record has too few distinct values for this fit."""


class ReachesFloorError(InputError):
    """Events reach the least possible value, where they cannot be told apart."""


class BayesevWarning(UserWarning):
    """The result stands, but there is something that its user must know."""
