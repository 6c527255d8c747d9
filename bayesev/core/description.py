"""What made a result, as one typed record and its JSON form."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from bayesev.core.notes import Note


class Direction(StrEnum):
    """Minima are fitted as the maxima of their negatives."""

    MAXIMA = "maxima"
    MINIMA = "minima"

    @classmethod
    def of(cls, minima: bool) -> "Direction":
        return cls.MINIMA if minima else cls.MAXIMA

    def mirror(self, values: Any) -> Any:
        """Convert values from the user's direction to that of maxima, or back."""
        return values if self is Direction.MAXIMA else -values

    def pick[T](self, for_maxima: T, for_minima: T) -> T:
        return for_maxima if self is Direction.MAXIMA else for_minima


type Family = Literal["gev", "curie_weiss", "potts"]
type Kind = Literal["blocks", "peaks", "largest"]


class Prior(NamedTuple):
    """For a GEV, `lower` and `upper` bound xi."""

    name: str
    lower: float = -math.inf
    upper: float = math.inf


class Evidence(NamedTuple):
    log: float
    error: float


class Variable(NamedTuple):
    """A place in the tree."""

    group: str
    name: str


class GEVPlace(NamedTuple):
    """Where the draws of one GEV's parameters are. They broadcast by the names of their dims."""

    name: str  # of the variable that has this GEV
    mu: Variable = Variable("posterior", "mu")
    tau: Variable = Variable("posterior", "tau")
    xi: Variable = Variable("posterior", "xi")
    plain: bool = True  # its observed values are as drawn, not censored or truncated by PyMC
    # Its observed values, where observed_data does not have them along the parameters' dims.
    record: Variable | None = None


class Peaks(NamedTuple):
    threshold: float  # of several, the one with most weight
    lowest: float  # over which the tree holds all the peaks
    years: float  # observed
    window: float  # in seconds


class Region(NamedTuple):
    dim: str  # "site", or "duration" for those of one gauge
    dependence: float  # the mean correlation of two sites' errors in xi
    independent_sites: float
    is_ratio: bool = False  # its fields are log mu and log(tau / mu), not mu and log tau
    prior_alone: str = "reference"  # of the figures for each site by itself


class Allowances(NamedTuple):
    """What a fit allows for, if its record calls for it."""

    persistence: bool = False
    low_values: bool = False  # they may steer the upper tail
    power: float = 1.0  # of the likelihood: the share of the years that count as independent


NO_ALLOWANCES = Allowances()
WARMING = "warming"  # the covariate of a known rate: degrees over the climate of the record


class Outcome(NamedTuple):
    label: str
    verdict: str
    message: str
    least_distance: float = math.nan


class Question(NamedTuple):
    """What the user asked of a fit, so that a saved one gives the same answer again."""

    at: Mapping[str, Any] | float | None = None
    versus: Mapping[str, Any] | float | None = None
    event: float | None = None
    event_period: float | None = None
    event_year: int | None = None
    periods: Sequence[float] | None = None
    ci_prob: float | None = None
    title: str | None = None

    @property
    def is_empty(self) -> bool:
        return all(value is None for value in self)

    @property
    def names_an_event(self) -> bool:
        return any(value is not None for value in (self.event, self.event_period, self.event_year))

    @property
    def is_attribution(self) -> bool:
        return self.versus is not None or self.names_an_event

    def over(self, earlier: "Question | None") -> "Question":
        """Return this question, completed from an earlier one. A new event replaces the old."""
        if earlier is None:
            return self
        if self.names_an_event:
            earlier = earlier._replace(event=None, event_period=None, event_year=None)
        return earlier._replace(**{k: v for k, v in self._asdict().items() if v is not None})


class Spin(NamedTuple):
    p: int
    q: int
    known: Mapping[str, float]
    transition: str = ""  # a sentence on the nearest phase transition
    reason: str = ""  # one on why the posterior is not normal
    truncated: tuple[int, int] | None = None


@dataclass(frozen=True)
class Description:
    """With no `family`, the result is of a user's own model."""

    family: Family | None = None
    # Exact draws are independent. "nuts" is a run that bayesev diagnosed, and "mcmc" any other.
    method: Literal["exact", "importance", "nuts", "mcmc"] = "mcmc"
    direction: Direction = Direction.MAXIMA
    prior: Prior | None = None
    block: str = "year"  # what each extreme is of, and so what a return period counts
    season: tuple[int, ...] = ()  # the months that the extremes are of, if not all
    kind: Kind = "blocks"
    peaks: Peaks | None = None
    region: Region | None = None
    populations: tuple[str, ...] = ()  # the names of those that were combined
    quantity: str | None = None
    units: str | None = None
    station: str | None = None
    gevs: tuple[GEVPlace, ...] = ()
    # For each part, such as "location", the covariates' values at which mu and tau hold.
    centres: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    known_rate: float = 0.0  # by which every level grows for each degree of warming
    resolution: float = 0.0
    floor: float | None = None  # None if nothing is known of one
    missing: int = 0
    periods: tuple[tuple[int, int, float], ...] = ()  # of thresholds: first year, last year, level
    allowances: Allowances = NO_ALLOWANCES
    evidence: Evidence | None = None
    independent_evidence: Evidence | None = None  # if the likelihood has a power under 1
    effective_draws: float | None = None  # of importance sampling, or NUTS' worst parameter
    irregular_mass: float | None = None  # at xi <= -1/2
    spin: Spin | None = None
    no_laplace: str | None = None  # why there is no Laplace approximation
    outcome: Outcome | None = None  # of a check that could draw nothing from the posterior
    question: Question | None = None
    source: tuple[str, ...] = ()  # what was read, in sentences
    notes: tuple[Note, ...] = ()
    adjusted: bool = False  # for dependence, so that the draws are not the model's own posterior
    screened: bool = False  # so that the notes tell of any trend

    @property
    def exact(self) -> bool:
        return self.method == "exact"

    @property
    def covariates(self) -> list[str]:
        names = dict.fromkeys(name for part in self.centres.values() for name in part)
        return [WARMING] if self.known_rate else list(names)

    @property
    def terms(self) -> dict[str, list[str]]:
        """The names of each part's covariates."""
        return {part: list(names) for part, names in self.centres.items()}

    @property
    def sloped(self) -> dict[str, Mapping[str, float]]:
        """The `centres` of the parts whose slopes were fitted. An offset's are 1."""
        return {part: centres for part, centres in self.centres.items() if part != "offset"}

    def to_json(self) -> str:
        return json.dumps(_plain(vars(self) | {"notes": [vars(note) for note in self.notes]}))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping) or hasattr(value, "_asdict"):
        items = value if isinstance(value, Mapping) else value._asdict()
        return {key: _plain(item) for key, item in items.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


@lru_cache(maxsize=64)
def from_json(text: str) -> Description:
    data = json.loads(text)
    for key, kind in (
        ("prior", Prior),
        ("evidence", Evidence),
        ("independent_evidence", Evidence),
        ("spin", Spin),
        ("peaks", Peaks),
        ("region", Region),
        ("outcome", Outcome),
        ("question", Question),
    ):
        data[key] = data.get(key) and kind(**data[key])
    for place in data["gevs"]:
        place |= {key: Variable(**value) for key, value in place.items() if isinstance(value, dict)}
    data["gevs"] = tuple(GEVPlace(**place) for place in data["gevs"])
    data["notes"] = tuple(Note(**note) for note in data["notes"])
    data["direction"], data["source"] = Direction(data["direction"]), tuple(data["source"])
    data["season"] = tuple(data.get("season", ()))
    data["populations"] = tuple(data.get("populations", ()))
    data["periods"] = tuple(map(tuple, data.get("periods", ())))
    return Description(**data | {"allowances": Allowances(**data.get("allowances", {}))})
