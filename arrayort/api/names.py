"""Advice on a name that the model does not have."""

from collections.abc import Collection
from difflib import get_close_matches


def did_you_mean(name: object, known: Collection[str]) -> str:
    """A sentence to follow a full stop, or nothing if no name is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
