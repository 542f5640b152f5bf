"""`ahp`. Each command imports what it needs when it runs, so that help and listings start at once."""

import argparse
import importlib
import os
import sys
from collections.abc import Callable

from ..errors import HarnessError, UsageError
from ..startup import quicken
from ..text import printable
from .output import Stdout
from .parser import build_parser

Handler = Callable[[argparse.Namespace, Stdout], int | None]


def main(argv: list[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    from ..logs import show_progress

    quicken()
    show_progress()
    out = Stdout(args.json)
    try:
        return int(_handler(args)(args, out) or 0)
    except HarnessError as error:
        print(f"ahp: {printable(str(error))}", file=sys.stderr)
        if args.json and not out.used:
            out.emit({"error": str(error)}, "")
        return error.exit_code
    except KeyboardInterrupt:
        print("ahp: interrupted. `ahp runs` lists what can be resumed.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os._exit(0)  # as in `ahp runs | head`
    except OSError as error:
        print(f"ahp: {printable(str(error))}. Check the path, its permissions and the disk.", file=sys.stderr)
        return 1


def _handler(args: argparse.Namespace) -> Handler:
    module, name = args.handler.split(":")
    try:
        handler: Handler = getattr(importlib.import_module(module, __name__), name)
    except ModuleNotFoundError as error:
        extra = {"serve": "console", "eval": "evals"}.get(args.command, "all")
        raise UsageError(f"`ahp {args.command}` needs {error.name}. Install agent-harness-platform[{extra}].") from None
    return handler
