"""What every command shares: its options, and how errors become exit statuses."""

import copy
import functools
import inspect
import logging
import sys
from collections.abc import Callable, Collection
from typing import Annotated, Any, get_args

import typer
from pydantic_core import from_json

from plait.cli import output
from plait.cli.target import FLAGS, DataOption, Target
from plait_core.errors import InvalidFilter, InvalidInput, PlaitError, shown

FAILED, WRONG_CALL = 1, 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Tenant = Annotated[str | None, typer.Option(help="The tenant.")]
FilterOption = Annotated[
    str | None, typer.Option("--filter", help='A metadata filter as JSON, such as {"year": 2024}.')
]
Command = Callable[..., None]


def command(
    name: str, group: typer.Typer = app, *, refuses: Collection[str] = (), because: str = ""
) -> Callable[[Command], Command]:
    """Register a function whose first parameter is a `Target`. It `refuses` the shared options it has no use for."""

    def register(function: Command) -> Command:
        shared = [each for each in inspect.signature(Target).parameters.values() if each.name != "typed"]

        @functools.wraps(function)
        def run(context: typer.Context, **arguments: Any) -> None:
            target = _target_of(context, {each.name: arguments.pop(each.name) for each in shared})
            try:
                target.refuse(refuses, because)
                target.check()
                function(target, **arguments)
            except PlaitError as error:
                output.print_error(error, as_json=target.json)
                raise typer.Exit(WRONG_CALL if isinstance(error, InvalidInput) else FAILED) from None

        own = list(inspect.signature(function).parameters.values())[1:]
        offered = [_hidden(each) if FLAGS.get(each.name) in refuses else each for each in shared]
        context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (context, *own, *offered)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        group.command(name)(run)
        return function

    return register


def _hidden(parameter: inspect.Parameter) -> inspect.Parameter:
    """Left out of the help, but still parsed, so that its refusal can give the reason."""
    kind, option = get_args(parameter.annotation)
    option = copy.copy(option)
    option.hidden = True
    return parameter.replace(annotation=Annotated[kind, option])


def _was_typed(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _target_of(context: typer.Context, options: dict[str, Any]) -> Target:
    typed = {flag for name, flag in FLAGS.items() if _was_typed(context, name)}
    if context.obj is not None and "--data" not in typed:
        options["data"] = context.obj
        typed.add("--data")
    return Target(**options, typed=frozenset(typed))


def parse_filter_option(text: str | None) -> Any:
    try:
        parsed = None if text is None else from_json(text)
    except ValueError:
        parsed = None
    if text is not None and not isinstance(parsed, dict):
        hint = """Write it as --filter '{"region": "emea"}'."""
        raise InvalidFilter(f"The filter {shown(text)} is not a JSON object.", value=text, hint=hint)
    return parsed


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("plait-search"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    data: DataOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Permission-aware hybrid search."""
    context.obj = data if _was_typed(context, "data") else None


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    log = logging.getLogger("plait")
    log.addHandler(output.LogHandler())
    log.setLevel(logging.INFO)
    app(prog_name="plait")
