"""The command line: `python -m fastgb` with `demo`, `warmup` or `parameters`."""

import argparse
from collections.abc import Sequence

from fastgb import demo, manual, warmup

COMMANDS = {"demo": demo.run, "warmup": warmup.run, "parameters": manual.run}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m fastgb", description="Fast histogram gradient boosting on a CPU.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, run in COMMANDS.items():
        commands.add_parser(name, help=run.__doc__, description=run.__doc__)
    COMMANDS[parser.parse_args(arguments).command]()


if __name__ == "__main__":
    main()
