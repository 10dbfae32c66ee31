"""The options of commands: those that all share, and those that a request's fields make."""

from collections.abc import Sequence
from dataclasses import MISSING, fields
from typing import Any, get_args, get_origin

import click

from featurestore.requests import ARGUMENT, DATASET, Flag, flags_of, option_name


class Option(click.Option):
    def __init__(self, names: Sequence[str], panel: str | None = None, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.panel = panel


class Command(click.Command):
    """Shows its options in panels, and refuses a second value for one that holds only one."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for each in () if values.get("help") else given:
            if isinstance(each, click.Option) and not (each.multiple or each.is_flag) and given.count(each) > 1:
                raise click.UsageError(f"{each.opts[0]} takes one value, and was given several. Keep one.", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, and a shell's loop would go on
            ctx.exit(130)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        panels: dict[str, list[tuple[str, str]]] = {"Options": []}
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (record := each.get_help_record(ctx)):
                panels.setdefault(getattr(each, "panel", None) or "Options", []).append(record)
        for title, records in panels.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def get_short_help_str(self, limit: int = 0) -> str:
        """The whole first line, which the list of commands wraps rather than cuts."""
        return (self.help or "").partition("\n")[0]


def parameters_of(request: type) -> list[click.Parameter]:
    """An option or an argument for each field that has a flag."""
    defaults = {each.name: each.default for each in fields(request)}
    return [_parameter(name, hint, flag, defaults[name]) for name, (hint, flag) in flags_of(request).items()]


def _parameter(name: str, hint: Any, flag: Flag, default: Any) -> click.Parameter:
    if flag is ARGUMENT:
        return click.Argument([name], required=default is MISSING)
    names, kinds = [option_name(name)], get_args(hint) or (hint,)
    settings: dict[str, Any] = {"required": True} if default is MISSING else {"default": default}
    if hint is bool:
        names = [f"{option_name(name)}/{option_name(f'no_{name}')}"] if default else names
        settings["is_flag"] = True
    elif hint is Any or any(get_origin(kind) is Sequence for kind in kinds):
        settings["multiple"] = True
        if default is not MISSING:
            settings["default"] = [default] if default else []
    else:
        settings["type"] = kinds[0]
    shown = {"help": flag.help, "metavar": flag.metavar, "show_default": bool(settings.get("default"))}
    return Option(names, flag.panel, envvar=flag.envvar, show_envvar=True, **shown, **settings)


store = click.option(
    "--store",
    default="store",
    envvar="FSTORE_STORE",
    metavar="LOCATION",
    help="A folder or s3://bucket/prefix.",
    show_default=True,
    show_envvar=True,
)
dataset = click.option("--dataset", envvar=DATASET.envvar, metavar=DATASET.metavar, help=DATASET.help, show_envvar=True)
unused_dataset = click.option("--dataset", hidden=True, expose_value=False)
"""Every command takes --dataset, but a run knows its own."""
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
config = click.option("--config", default=1, metavar="N", help="A row of the run's table; by default the winner.")
feature_sum = click.option("--features", required=True, metavar="EXPR", help="Feature groups; + concatenates.")
