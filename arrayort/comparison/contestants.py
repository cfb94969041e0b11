"""The providers that are compared or raced, each in a session of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from arrayort.api.description import records_of
from arrayort.api.options import SessionOptions
from arrayort.api.providers import PEER, ProviderOptions, Request, get_all_providers, request_named
from arrayort.api.session import InferenceSession
from arrayort.comparison.peer import PeerSession, peer_unavailable_reason
from arrayort.eps.cpu.options import CpuOptions
from arrayort.eps.devices import CPU
from arrayort.eps.registry import OPTIONAL, as_strings, find_registered
from arrayort.errors import InvalidArgument, did_you_mean, message_of
from arrayort.graph.source import ModelSource
from arrayort.samples import UsageError

Named: TypeAlias = str | tuple[str, ProviderOptions]
Session: TypeAlias = InferenceSession | PeerSession
Values: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Contestant:
    label: str
    request: Request

    @staticmethod
    def named(provider: Named) -> Contestant:
        """From NAME, NAME:KEY=VALUE:KEY=VALUE, or a name with a dict of options."""
        text, options = (provider, {}) if isinstance(provider, str) else (provider[0], as_strings(provider[1]))
        try:
            request = request_named(text)
        except InvalidArgument as error:
            raise UsageError(message_of(error)) from None
        request = request._replace(options={**request.options, **options})
        if request.name == PEER and request.options:
            raise UsageError(f"{PEER} takes no options")
        return Contestant(":".join([text, *map("=".join, options.items())]), request)

    @property
    def is_peer(self) -> bool:
        return self.request.name == PEER

    @property
    def identity(self) -> object:
        """Equal for two spellings of one provider."""
        options = dict(self.request.options)
        if self.request.name == CPU:
            with suppress(InvalidArgument):  # Opening a session reports a bad value.
                return CPU, CpuOptions.parsed(options)
        return self.request.name, options

    def unavailable_reason(self, *, to_run: bool = True) -> str | None:
        if self.is_peer:
            return peer_unavailable_reason()
        if (registered := find_registered(self.request.name)) is None:
            known = ["cpu", "numpy", "cuda", PEER, *get_all_providers(), *OPTIONAL]
            return f"there is no such provider.{did_you_mean(self.request.name, known)} There are {', '.join(known)}"
        if registered.unavailable_reason or registered.can_run or not to_run:
            return registered.unavailable_reason
        return "its devices are virtual, so it can be explained but not run"

    def open(self, model: ModelSource, options: SessionOptions) -> Session:
        if self.is_peer:
            return PeerSession(model, options)
        # With fallback, a provider that fails would hand its work to the CPU, which agrees with itself.
        return InferenceSession(model, options, [self.request[:2]], enable_fallback=False)

    def evaluate(self, model: ModelSource, feeds: Mapping[str, Any], options: SessionOptions) -> Values:
        with closing(self.open(model, options)) as session:
            return outputs_of(session, feeds)

    def idle_reason(self, session: Session) -> str | None:
        """Why it took no node, if it took none."""
        if isinstance(session, PeerSession) or self.share(session)[0]:
            return None
        reasons = Counter(
            a.declined[self.request.name] for a in records_of(session).assignments if self.request.name in a.declined
        )
        return "; ".join(reason for reason, _ in reasons.most_common(3)) or "the optimised model has no nodes"

    def share(self, session: InferenceSession) -> tuple[int, int]:
        """How many nodes of the optimised model it took, and how many there are."""
        own = [assignment for assignment in records_of(session).assignments if not assignment.is_added]
        return sum(assignment.provider == self.request.name for assignment in own), len(own)


def contestants_named(providers: Sequence[Named] | str) -> list[Contestant]:
    names = providers.replace(",", " ").split() if isinstance(providers, str) else providers
    contestants = list(map(Contestant.named, names))
    for at, contestant in enumerate(contestants):
        for earlier in contestants[:at]:
            if earlier.identity == contestant.identity:
                raise UsageError(f"{earlier.label} and {contestant.label} are the same provider")
    return contestants


def outputs_of(session: Session, feeds: Mapping[str, Any]) -> Values:
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))
