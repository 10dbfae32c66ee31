"""The options of commands: those that all share, and those that a request's fields make."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, fields
from inspect import Parameter, signature
from typing import Annotated, Any, get_args, get_origin

from typer import Argument, Option

from featurestore.requests import DATASET, Flag, flags_of, option_name, request_from

_Command = Callable[..., None]


def _offer(flag: Flag, *names: str) -> Any:
    if flag.positional:
        return Argument(help=flag.help, metavar=flag.metavar)
    return Option(*names, help=flag.help, metavar=flag.metavar, envvar=flag.envvar, rich_help_panel=flag.panel)


DEFAULT_STORE = "store"
Location = Annotated[
    str, Option("--store", envvar="FSTORE_STORE", metavar="LOCATION", help="A folder or s3://bucket/prefix.")
]
DatasetName = Annotated[str | None, _offer(DATASET)]
UnusedDataset = Annotated[str | None, Option("--dataset", hidden=True)]
"""Every command takes --dataset, but a run knows its own."""
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
FeatureSum = Annotated[str, Option(metavar="EXPR", help="Feature groups; + concatenates.")]
RunName = Annotated[str, Argument(metavar="RUN", help="A run's id, or last.")]


def with_request(command: _Command) -> _Command:
    """Offer the fields of a command's `request` as options, beside its other parameters."""
    request, *others = signature(command).parameters.values()
    kind = request.annotation
    flags, defaults = flags_of(kind), {each.name: each.default for each in fields(kind)}
    offered = [_parameter(name, hint, flag, defaults[name]) for name, (hint, flag) in flags.items()]

    def call(**values: Any) -> None:
        given = {name: value for name, value in values.items() if value is not None}
        command(request_from(kind, given), **{each.name: values[each.name] for each in others})

    parameters = [*offered, *(each.replace(kind=Parameter.KEYWORD_ONLY) for each in others)]
    call.__dict__["__signature__"] = signature(command).replace(parameters=parameters)
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    call.__name__, call.__doc__ = command.__name__, command.__doc__
    return call


def _parameter(name: str, hint: Any, flag: Flag, default: Any) -> Parameter:
    kinds = get_args(hint) or (hint,)
    typed = kinds[0]
    if hint is Any or any(get_origin(kind) is Sequence for kind in kinds):
        typed, default = list[str], default if default is MISSING else [default] if default else None
    # A switch that is on by default also gets typer's --no-NAME.
    offer = _offer(flag, option_name(name)) if default is False else _offer(flag)
    default = Parameter.empty if default is MISSING else default
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[typed, offer])
