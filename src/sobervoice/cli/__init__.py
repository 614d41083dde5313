"""The command line interface. It imports no numerical library until a command runs."""

import atexit
import gc
import signal
import sys
from typing import Annotated, NoReturn

import typer

from sobervoice.cli import collect, corpora, detect, export, fetch, mix, serve
from sobervoice.cli.printing import escape_control_characters, print_stdout
from sobervoice.errors import SobervoiceError
from sobervoice.version import __version__

app = typer.Typer(
    help="Detects signs of alcohol intoxication in speech. It never says that someone is sober or fit to drive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for module in (corpora, detect, serve, collect, mix, export, fetch):
    app.add_typer(module.commands)
app.add_typer(corpora.reproduce, name="reproduce")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_stdout(f"sobervoice {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def _exit_on_signal(signal_number: int, _frame: object) -> NoReturn:
    """Exit as on Ctrl-C, so that staging and scratch directories are removed."""
    raise SystemExit(128 + signal_number)


def _skip_final_collection() -> None:
    """Avoid the garbage collection at exit, which takes 0.3 s once Numba and pandas are loaded."""
    # Triton, which PyTorch's optimizers import, reports every object that is alive at exit as a leak.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    """Run the command in `sys.argv`, and report an expected error as one line."""
    atexit.register(_skip_final_collection)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for signal_number in signal.Signals:
        if (
            signal_number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(signal_number) == signal.SIG_DFL
        ):  # nohup ignores SIGHUP.
            signal.signal(signal_number, _exit_on_signal)
    try:
        app(prog_name="sobervoice")
    except (SobervoiceError, OSError) as error:
        sys.exit(f"Error: {escape_control_characters(' '.join(str(error).splitlines()))}")
    except MemoryError:
        sys.exit("Error: out of memory; use fewer --jobs or a smaller input.")
