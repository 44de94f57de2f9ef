"""Selects the base URL for the references in a redirected file.

RFC 3986 resolves references against the final URL of a redirect chain. That fails on a server that redirects
each file to its own signed URL, where they must be resolved against the requested URL. The responses do not
identify the kind of server, so the likelier base is tried first and the others after it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from viewer.transport import references, uris


@dataclass(frozen=True)
class Base:
    url: str
    requires_redirect: bool = False
    """This is true for the old URL of a moved file, where a direct response may be a stale copy."""


class RedirectedUrl(str):
    """The likeliest base URL of a redirected file. `bases` holds all of them, in the order to try."""

    bases: list[Base]

    @classmethod
    def from_chain(cls, chain: Sequence[str]) -> Self:
        """Create an instance from `chain`: the requested URL, then the target of each redirect."""
        index = next((i for i, hop in enumerate(pairwise(chain)) if _is_signed(*hop)), len(chain) - 1)
        url = cls(chain[index])
        url.bases = [
            *map(Base, [chain[index], *reversed(chain[index + 1 :])]),
            *(Base(earlier, requires_redirect=True) for earlier in reversed(chain[:index])),
        ]
        return url

    def prefer_base(self, base: Base) -> None:
        """Try `base` first from now on. Other threads may be iterating over the old list."""
        self.bases = [base, *(other for other in self.bases if other != base)]


class AmbiguousUrl(str):
    """The likeliest target of a reference in the file at `parent`. `candidates` maps each to its base."""

    parent: RedirectedUrl
    candidates: dict[str, Base]


def resolve_candidates(parent: str, resolve_against: Callable[[str], str]) -> str:
    """Call `resolve_against` with each base of `parent`. The result is an `AmbiguousUrl` if they differ."""
    if not isinstance(parent, RedirectedUrl):
        return resolve_against(parent)
    candidates: dict[str, Base] = {}
    for base in parent.bases:
        candidates.setdefault(resolve_against(base.url), base)
    if len(candidates) == 1:
        return next(iter(candidates))
    url = AmbiguousUrl(next(iter(candidates)))
    url.parent, url.candidates = parent, candidates
    return url


def _is_signed(url: str, target: str) -> bool:
    """Return whether the redirect from `url` to `target` changes the address and adds query parameters."""
    is_moved = uris.split_query(url)[0] != uris.split_query(target)[0]
    return is_moved and bool(references.get_parameter_names(target) - references.get_parameter_names(url))
