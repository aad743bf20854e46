"""The commands `python -m tensorkit port` and `python -m tensorkit run`."""

import argparse
import sys
from pathlib import Path

from tensorkit._porting.report import report
from tensorkit._porting.running import run


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tensorkit", description="Help with programs that were written for PyTorch."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "list the names of PyTorch's that some files use and tensorkit lacks"
    port_parser = commands.add_parser(
        "port",
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="The exit status is 1 if there are any, and 2 if a file could not be read.",
    )
    port_parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or folder")
    summary = "run an unmodified script, with torch standing for tensorkit"
    run_parser = commands.add_parser(
        "run",
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        usage="%(prog)s (SCRIPT | -m MODULE) [ARGS ...]",
    )
    run_parser.add_argument("script", metavar="SCRIPT", help="it gets all the arguments after it")
    # argparse would take some of the script's arguments, such as `--`, for its own.
    if arguments[:1] == ["run"] and arguments[1:2] not in ([], ["-h"], ["--help"]):
        return run(arguments[1:])
    return report(parser.parse_args(arguments).paths)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
