"""All that the manual calls deletable is deleted, and the package is renamed."""

import os
import re
import subprocess
import sys

from agent_harness_platform.ledger import audit, records, requests
from tests.support import ROOT, need_bubblewrap

RENAME = "git grep -lz agent_harness_platform | xargs -0 sed -i s/agent_harness_platform/acme/g"


def deletable():
    manual = (
        (ROOT / "docs/guides/forking.md").read_text().partition("| Delete from the package |")[2]
    )
    cells = re.findall(r"^\| (`.*?) \|", manual, re.MULTILINE)
    return [path for cell in cells for path in re.findall("`(.*?)`", cell)]


def test_stage_6_runs_on_what_is_left(checkout_copy):
    need_bubblewrap()
    fork = checkout_copy()
    assert {"cli/", "subagents/", "hooks/webhook.py", "runtime/kitaru.py"} < set(deletable())
    subprocess.run(["git", "mv", "agent_harness_platform", "acme"], cwd=fork, check=True)
    subprocess.run(RENAME, shell=True, cwd=fork, check=True)
    subprocess.run(["git", "rm", "-rqf", *deletable()], cwd=fork / "acme", check=True)
    (fork / "agent_harness_platform.py").write_text("raise SystemExit('the old name was used')")

    variables = os.environ | {
        "AHP_RUNTIME": "inline",
        "AHP_SANDBOX": "bubblewrap",
        "AHP_SECRET_WIKI_TOKEN_VALUE": "dummy-wiki-token",
        "AHP_SECRET_WEBHOOK_TOKEN_VALUE": "dummy-webhook-token",
    }

    def stage(exit_code):
        command = [sys.executable, "stage_6_hitl.py"]
        done = subprocess.run(
            command, cwd=fork, env=variables, input="", capture_output=True, text=True
        )
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout

    for decision in ("answered", "approved"):
        stage(exit_code=3)
        [request] = requests.pending()
        requests.decide(request.id, decision, "the platform team", by="ada", channel="cli")
    assert "the platform team" in stage(exit_code=0).partition("webhook.local received:")[2]
    assert records.get_run(request.run_id).status == "completed"
    assert audit.verify(request.run_id) is None
