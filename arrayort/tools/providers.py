"""From the options about providers to libraries and sessions."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import count

from arrayort.api.description import interface_of
from arrayort.api.options import SessionOptions
from arrayort.api.providers import PEER, ProviderList, request_named
from arrayort.api.session import InferenceSession
from arrayort.comparison.contestants import Contestant, contestants_named
from arrayort.eps.libraries import ALLOW_VIRTUAL
from arrayort.eps.registry import (
    BUILT_IN,
    all_registered,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from arrayort.errors import Fail
from arrayort.samples import UsageError
from arrayort.samples.made_up import check_sizes
from arrayort.tools import ProviderError
from arrayort.tools.arguments import model_of, options_of

_numbers = count()


def register_libraries(arguments: Namespace) -> list[str]:
    """Gives their registration names, and sets `arguments.loaded` to their providers' names."""
    paths, options = arguments.plugin, dict(arguments.plugin_option)
    if arguments.virtual_gpu:
        options[ALLOW_VIRTUAL] = "1"
        cuda = request_named("cuda").name
        if not paths or any(each.request.name == cuda for each in contestants_named(arguments.providers)):
            paths = [*paths, BUILT_IN[cuda]]
    known = all_registered() if paths else []
    names = [f"command line {next(_numbers)}" for _ in paths]
    with ExitStack() as undo:
        for name, path in zip(names, paths, strict=True):
            register_execution_provider_library(name, path, options)
            undo.callback(unregister_execution_provider_library, name)
        undo.pop_all()
    arguments.loaded = [each.factory.name for each in (all_registered() if paths else ()) if each not in known]
    return names


def unregister_libraries(names: Sequence[str]) -> None:
    for name in names:
        with suppress(Fail):  # An unexpected exception on its way out still holds the session.
            unregister_execution_provider_library(name)


def require(contestants: Sequence[Contestant], *, to_run: bool = True) -> None:
    """Where a session would warn and use the CPU."""
    for contestant in contestants:
        if reason := contestant.unavailable_reason(to_run=to_run):
            raise ProviderError(f"{contestant.label} is unavailable: {reason}")


def open_session(arguments: Namespace, options: SessionOptions, *, to_run: bool = True) -> InferenceSession:
    providers = session_providers(arguments, to_run=to_run)
    return InferenceSession(model_of(arguments), options, providers, enable_fallback=not providers)


def session_providers(arguments: Namespace, *, to_run: bool = True) -> ProviderList:
    """The providers named, or else those of the libraries that were loaded, or else none, for the default ones."""
    wanted = contestants_named(arguments.providers or arguments.loaded)
    if any(contestant.is_peer for contestant in wanted):
        raise UsageError(f"only `compare` and `bench` can use {PEER}")
    if len({contestant.request.name for contestant in wanted}) < len(wanted):
        raise UsageError("a session has each provider once; `compare` and `bench` run several side by side")
    require(wanted, to_run=to_run)
    return [contestant.request[:2] for contestant in wanted]


def planned_session(arguments: Namespace) -> InferenceSession:
    """One that is never run, so `--dim` fixes sizes in the model itself."""
    options = options_of(arguments)
    if arguments.dim:
        with open_session(arguments, options, to_run=False) as free:
            check_sizes(dict(arguments.dim), interface_of(free).inputs)
    for name, size in arguments.dim:
        options.add_free_dimension_override_by_name(name, size)
    return open_session(arguments, options, to_run=False)
