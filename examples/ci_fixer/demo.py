"""Run the CI fixer against a mock forge. If it is stopped or killed, the same command carries on."""

import argparse
import json
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from agent_harness_platform import HarnessError, load_profile
from agent_harness_platform.paths import check_run_id, home
from agent_harness_platform.text import printable

from .mock_forge import Forge

TASK = "The tests of https://git.local/acme/app.git fail on main. Fix that, and open a pull request."
KEYS = {"OPENAI_API_KEY": "openai:gpt-5", "ANTHROPIC_API_KEY": "anthropic:claude-sonnet-4-5"}
AHP = [sys.executable, "-m", "agent_harness_platform.cli"]
WAITING = 3


def ahp_json(*args: str) -> Any:
    return json.loads(subprocess.check_output([*AHP, *args, "--json"]))


def write_profile(directory: Path, upstream: dict[str, Any]) -> Path:
    """profile.yaml, with its two hosts led to the mocks."""
    profile = load_profile(Path(__file__).with_name("profile.yaml")).overridden({"upstream": upstream})
    (path := directory / "profile.json").write_text(json.dumps(profile.stored(), indent=1))
    return path


def decide(run_id: str, approve: bool) -> bool:
    """Answer the requests that `ahp run` has just shown. False if nobody is there to ask."""
    if not (approve or sys.stdin.isatty()):
        print("Use `ahp approve` or `ahp deny`, then repeat this command, which serves the mocks.", file=sys.stderr)
        return False
    for request in ahp_json("approvals"):
        if request["run_id"] == run_id:
            yes = approve or input(f"Approve {request['id']}? [y/N] ").strip().lower() in ("y", "yes")
            ahp_json("approve" if yes else "deny", request["id"])
    return True


def main() -> int:
    keyed = next((model for key, model in KEYS.items() if os.environ.get(key)), None)
    parser = argparse.ArgumentParser(prog="python -m examples.ci_fixer.demo", description=__doc__)
    parser.add_argument(
        "--model", default=os.environ.get("AHP_MODEL") or keyed, help="default: by API key, or scripted"
    )
    parser.add_argument("--run-id", default="ci-fixer", help="each run has a forge of its own (default: ci-fixer)")
    parser.add_argument("--approve", action="store_true", help="approve the push without asking")
    args = parser.parse_args()

    forge = Forge(home() / "ci-fixer-demo" / check_run_id(args.run_id))
    if args.run_id not in [run["run_id"] for run in ahp_json("runs")]:
        shutil.rmtree(forge.directory, ignore_errors=True)
    if not forge.directory.exists():
        forge.create()
    token = os.environ.setdefault("AHP_SECRET_FORGE_TOKEN_VALUE", f"dummy-{secrets.token_hex(16)}")
    with forge.running(token) as upstream:
        run = [*AHP, "run", str(write_profile(forge.directory, upstream)), TASK, "--run-id", args.run_id, "--no-wait"]
        run += ["--model", args.model] if args.model else []
        while (code := subprocess.run(run).returncode) == WAITING and decide(args.run_id, args.approve):
            pass
    for pull in forge.pulls():
        print(printable(f"\nOn the forge: #{pull['number']} {pull['title']}\n{pull['body']}\n"))
        print(printable(forge.git("diff", f"main...{pull['head']}")))
    return code


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (HarnessError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The demo cannot go on: {error}")
    except (KeyboardInterrupt, EOFError):
        sys.exit(130)
