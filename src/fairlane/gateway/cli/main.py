"""The `fairlane` command. Modules here import the gateway inside their commands, so that `--help` is quick."""

from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fairlane.gateway.cli.client import CommandError
from fairlane.gateway.cli.output import fail

_COMMANDS = (
    *("init", "check", "serve", "demo", "status", "explain", "usage", "audit", "reconcile"),
    *("keys", "tenants", "unknown", "jobs"),
)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except CommandError as error:
            fail(str(error))


# A traceback that shows local variables could show a key.
app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"fairlane {version('fairlane')}")
        raise typer.Exit


@app.callback()
def _fairlane(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Share a fixed LLM-provider quota fairly among many teams."""


for _name in _COMMANDS:
    if find_spec(f"{__package__}.{_name}"):
        _module = import_module(f"{__package__}.{_name}")
        if hasattr(_module, _name):
            app.command()(getattr(_module, _name))
        else:
            app.add_typer(_module.app, name=_name)


def main() -> None:
    app(prog_name="fairlane")
