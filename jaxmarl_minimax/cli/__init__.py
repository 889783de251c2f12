"""The command line. Commands import JAX only once they run, so that `--help` answers at once."""

import gc
import io
import sys

import typer

from jaxmarl_minimax.cli.cache import use_compilation_cache
from jaxmarl_minimax.cli.catalogue import catalogue
from jaxmarl_minimax.cli.demo import demo
from jaxmarl_minimax.cli.evaluate import evaluate
from jaxmarl_minimax.cli.export import export
from jaxmarl_minimax.cli.littman import littman
from jaxmarl_minimax.cli.output import plain
from jaxmarl_minimax.cli.plot import plot
from jaxmarl_minimax.cli.solve import solve
from jaxmarl_minimax.cli.train import train
from jaxmarl_minimax.cli.watch import watch
from jaxmarl_minimax.core.references import raised_in_named_code
from jaxmarl_minimax.interop.extras import MissingExtraError

# Importing and tracing make many objects and little garbage, and the default of 700 slows both.
_OBJECTS_PER_COLLECTION = 200_000

app = typer.Typer(
    help="Minimax-Q and a pursuit swarm, on thousands of seeds.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, solve, train, evaluate, plot, watch, export, littman):
    app.command()(command)
app.command("list")(catalogue)


def main() -> None:
    """Run a command. A mistake gets one line, and an error in the user's code its traceback."""
    use_compilation_cache()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may be outside the terminal's alphabet
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="jaxmarl-minimax")
    except (ValueError, OSError, MissingExtraError) as error:
        if raised_in_named_code(error):
            raise
        print(plain(f"error: {error}"), file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # or Python would search them all once more on its way out
