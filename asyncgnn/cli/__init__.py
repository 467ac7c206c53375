"""The command line. Each command imports what it needs when it runs, so that --help answers at once."""

import io
import sys

from asyncgnn.cli import catalogue, meanfield, reproduce, run, sweep, train, verify
from asyncgnn.cli.common import app, tell
from asyncgnn.errors import InputError
from asyncgnn.interrupts import deferring_sigterm

app.command()(run.run)
app.command()(verify.verify)
app.command()(sweep.sweep)
app.command()(train.train)
app.command()(reproduce.reproduce)
app.command()(meanfield.meanfield)
app.command("list")(catalogue.list_bundled)
app.command()(catalogue.schema)


@deferring_sigterm()
def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # on Windows, a pipe would get a code page that has no α
    try:
        app(prog_name="asyncgnn")
    except InputError as error:
        tell(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        tell("Error: this machine ran out of memory. Use a smaller graph or B, or leave out --record.")
        sys.exit(2)
