"""The ``wzfit`` command. Nothing that imports TensorFlow is imported before a command runs."""

from __future__ import annotations

import click

from wzfit import __version__
from wzfit.cli.cache import cache
from wzfit.cli.console import quieten_tensorflow
from wzfit.cli.fitting import calibrate, fit, scan
from wzfit.cli.handing_over import combine, export
from wzfit.cli.simulating import forecast, generate, toys


@click.group(
    commands=[fit, scan, combine, export, toys, forecast, generate, calibrate, cache],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="wzfit")
def main() -> None:
    """Measure the W mass, its width and the triple gauge couplings in e+e- -> four fermions."""
    quieten_tensorflow()
