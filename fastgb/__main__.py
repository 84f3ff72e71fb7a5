"""The command line: `python -m fastgb` with `demo`, `warmup`, `parameters` or `profile`."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from fastgb import demo, manual, warmup


def _profile(**arguments: Any) -> None:
    """Show where the time of a fit goes, on a synthetic table or a Parquet file."""
    from fastgb.profiling import command  # it imports pandas, which the other commands need not wait for

    try:
        command.run(**arguments)
    except (ValueError, TypeError, OSError) as error:
        sys.exit(f"python -m fastgb profile: {error}")


COMMANDS: dict[str, Any] = {"demo": demo.run, "warmup": warmup.run, "parameters": manual.run, "profile": _profile}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m fastgb", description="Fast histogram gradient boosting on a CPU.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, run in COMMANDS.items():
        commands.add_parser(name, help=run.__doc__, description=run.__doc__)
    add = commands.choices["profile"].add_argument
    add("settings", nargs="*", metavar="NAME=VALUE", help="parameters of Booster; n_estimators is 100 unless given")
    add("--rows", type=int, default=100_000, help="of the synthetic table (default: %(default)s)")
    add("--columns", type=int, default=28, help="of the synthetic table (default: %(default)s)")
    add("--classes", type=int, default=2, help="of its labels, or 0 for numbers (default: %(default)s)")
    add("--parquet", metavar="FILE", help="a table to fit instead")
    add("--target", default="target", metavar="COLUMN", help="that table's labels (default: %(default)s)")
    add("--trace", metavar="FILE", help="also write a timeline that Perfetto opens")
    given = vars(parser.parse_args(arguments))
    COMMANDS[given.pop("command")](**given)


if __name__ == "__main__":
    main()
