"""What an operator does to stored runs: start, amend, resume, follow up, fork, cancel and delete."""

import logging
import os
import tempfile
import time
from pathlib import Path
from secrets import token_hex
from typing import Any

from pydantic import ValidationError

from . import logs
from .approvals import apply_policy
from .entry import FROM_PROFILE, enter_again
from .errors import BudgetExceeded, ConflictError, HarnessError, RunPaused, UsageError
from .ledger import records, requests
from .ledger.lease import Lease, revoke
from .ledger.records import Run, Step
from .paths import home, workspace_of
from .profile import Profile, check_prompt
from .runtime import make_runtime, runtime_name
from .runtime.base import RunHandle, Tidy
from .sandbox.base import Sandbox
from .skills import forget_skills
from .text import one_line
from .tighten import tighter_fields
from .workspace import Snapshots, copy_in, remove_tree
from .yaml_file import explain

log = logging.getLogger("agent_harness_platform.run")


def create(
    profile: Profile,
    task: str,
    *,
    run_id: str | None = None,
    workspace: Path | None = None,
    keep_credentials: bool = False,
    runtime: str | None = None,
    own_memory: bool = False,
) -> Run:
    """Store a run without driving it. The same id with the same profile and task gives the existing run.

    With `own_memory`, its notes start empty and no other run of the profile sees them.
    """
    run_id, prompt = run_id or f"run-{token_hex(6)}", _prompt(1, task)
    columns: dict[str, Any] = {"runtime": runtime_name(runtime or profile.runtime), "profile": profile.stored()}
    columns |= {"entry": FROM_PROFILE | {"own_memory": True}} if own_memory else {}
    origin = str(workspace.resolve()) if workspace else None
    if not records.find_run(run_id):
        with tempfile.TemporaryDirectory(dir=home(), prefix="incoming-") as scratch:
            copy = Path(scratch, "workspace")
            if workspace:
                limit = profile.max_workspace_size
                for item in copy_in(workspace, copy, keep_credentials=keep_credentials, max_bytes=limit):
                    log.info("kept out of the workspace: %s", item)
                columns |= {"origin": origin, "base_snapshot": Snapshots(run_id, max_bytes=limit).take(copy)}
            if _store(run_id, profile.name, [prompt], **columns) and workspace:
                remove_tree(workspace_of(run_id))
                os.rename(copy, workspace_of(run_id))
    run = records.get_run(run_id)
    if runtime and run.runtime != columns["runtime"]:
        raise UsageError(f"Run {run_id} exists on {run.runtime}, and a run keeps its runtime. Use a new id.")
    if (run.profile, run.origin, records.steps_of(run_id)[:1]) != (columns["profile"], origin, [prompt]):
        raise UsageError(f"Run {run_id} exists with another profile, task or workspace. Resume it, or use a new id.")
    return run


def drive(run_id: str, *, wait: bool | None = None, sandbox: Sandbox | None = None) -> Run:
    """Carry a run on in this process, from its stored profile. Raises as `Agent.run_sync` does."""
    if (run := records.get_run(run_id)).status != "completed":
        from .agent import Agent

        agent = Agent(Profile.model_validate(run.profile), sandbox, run_id, str)
        agent.wait_for_people = wait
        agent.resume()
    return records.get_run(run_id)


def resume(run_id: str, *, wait: bool | None = None) -> Run:
    """Carry a run on through the entry point that started it."""
    run = records.get_run(run_id)
    if run.entry["kind"] != "script" or run.status == "cancelled" or run.driven:
        return drive(run_id, wait=wait)  # which says why a cancelled or busy run cannot go on
    code = enter_again(run.entry, run_id, wait)
    run = records.get_run(run_id)
    if code or run.status != "completed":
        kind = {"waiting": RunPaused, "stopped": BudgetExceeded}.get(run.status, HarnessError)
        raise kind(f"Run {run_id} is {run.status} ({run.reason or f'its script exited with {code}'}).")
    return run


def reenter(run_id: str) -> None:
    """The way in for `kitaru executions resume`."""
    logs.show_progress()
    print(one_line(str(resume(run_id).output)))


def profile_of(run: Run) -> Profile:
    return Profile.model_validate(run.profile).overridden(run.overrides)


def amend(run_id: str, *, budget: dict[str, Any], model: str | None = None, profile: Profile | None = None) -> None:
    """Change a run's budget or model, or give it tighter rules. Each change is audited."""
    with Lease(run_id) as lease:
        changes, overrides = _amended(lease.run, budget, model, profile)
        lease.record("amended", changes, overrides=overrides)
        if profile:
            apply_policy(profile, lease)


def _amended(
    run: Run, budget: dict[str, Any] | None, model: str | None, profile: Profile | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The checked changes, and the run's overrides with them."""
    current, before = profile_of(run), run.overrides
    changes = tighter_fields(current, profile) if profile else {}
    changes |= {"budget": changes.get("budget", {}) | (budget or {})}
    try:
        changes |= {"model": Profile(name=current.name, model=model).model} if model else {}
        current.overridden(changes)
    except ValidationError as error:
        raise UsageError(explain(error, Profile)) from None
    return changes, before | changes | {"budget": before.get("budget", {}) | changes["budget"]}


def follow_up(run_id: str, task: str, *, budget: dict[str, Any] | None = None, model: str | None = None) -> None:
    """Give a completed run its next prompt. From here on it is driven from its stored profile."""
    with Lease(run_id) as lease:
        if lease.run.status != "completed":
            raise UsageError(f"Run {run_id} has not completed. Resume it first, or fork it.")
        prompt = _prompt(len(records.steps_of(run_id)) + 1, task)
        if not model:
            check_portable(lease.run)
        if budget or model:
            changes, overrides = _amended(lease.run, budget, model)
            lease.record("amended", changes, overrides=overrides)
        entry = FROM_PROFILE if lease.run.entry["kind"] == "script" else lease.run.entry
        entry = {key: value for key, value in entry.items() if key != "detached"}  # or a worker would take the turn
        lease.save(prompt, status="running", output=None, entry=entry)


def fork(
    run_id: str,
    step: int,
    *,
    new_id: str | None = None,
    instruction: str | None = None,
    budget: dict[str, Any] | None = None,
    model: str | None = None,
) -> Run:
    """A new run with the conversation and the files as they were after `step`."""
    run, new_id = records.get_run(run_id), new_id or f"run-{token_hex(6)}"
    finished = [step for step in records.steps_of(run_id) if step.state == "done"]
    if not 1 <= step <= len(finished):
        raise UsageError(f"Run {run_id} has steps 1 to {len(finished)}. `ahp show {run_id}` lists them.")
    if records.find_run(new_id):
        raise UsageError(f"Run {new_id} exists. Choose another id.")
    steps, (changes, overrides) = finished[:step], _amended(run, budget, model)
    if not model:
        check_portable(run)
    if instruction is not None:
        from .conversation import Conversation

        for call in Conversation(steps).calls:  # a model takes no prompt while its calls have no results
            intent = {"tool": call.tool_name, "args": call.args_as_dict()}
            steps.append(Step(len(steps) + 1, "tool", intent, {"note": "Not run: a new instruction follows."}))
        steps.append(_prompt(len(steps) + 1, instruction))
    snapshots = [run.base_snapshot, (run.skills or {}).get("snapshot"), *(s.outcome.get("snapshot") for s in steps)]
    Snapshots(run_id).copy_to(Snapshots(new_id), filter(None, snapshots))
    inherited = {key: getattr(run, key) for key in ("runtime", "profile", "origin", "base_snapshot", "skills")}
    entry = FROM_PROFILE | {"forked_from": run_id, "step": step}
    entry |= {"own_memory": True} if run.entry.get("own_memory") else {}
    _store(new_id, run.name, steps, **inherited, overrides=overrides, entry=entry)
    if budget or model:
        with Lease(new_id) as lease:
            lease.record("amended", changes)
    return records.get_run(new_id)


def cancel(run_id: str, *, by: str) -> None:
    """End a run for good. Whichever process drives it can write nothing more, and stops its sandbox."""
    if (run := records.get_run(run_id)).status == "completed":
        raise ConflictError(f"Run {run_id} has already completed.")
    if run.status != "cancelled":  # a repeat only tidies up, and keeps the record of who cancelled
        revoke(run, by)
    requests.withdraw(run_id, "the run was cancelled")
    if not run.driven and (runtime := _tidy_runtime(run)):
        runtime.abandon()


def remove(run_id: str) -> None:
    """Delete a run's checkpoints, snapshots, workspace and records, in an order that can be repeated after a crash."""
    with Lease(run_id) as lease:
        lease.record("status", {"status": "cancelled"}, status="cancelled", reason="being removed")
        if runtime := _tidy_runtime(lease.run):
            runtime.forget()
        Snapshots(run_id).delete()
        remove_tree(workspace_of(run_id))
        records.delete_run(run_id)
    if lease.run.skills:
        forget_skills(records.skills_in_use())


def prune(older_than: float) -> list[str]:
    """Remove the runs that have not changed for `older_than` seconds and that neither work nor wait."""
    old = [run for run in records.list_runs(limit=None) if run.updated_at <= time.time() - older_than]
    removed = [run.id for run in old if not run.driven and run.status not in ("queued", "waiting")]
    for run_id in removed:
        remove(run_id)
    return removed


def _prompt(number: int, text: str) -> Step:
    return Step(number, "prompt", {"text": check_prompt(text)})


def _store(run_id: str, name: str, steps: list[Step], **columns: Any) -> bool:
    task = one_line(steps[0].intent["text"], 200)
    return records.create_run(
        run_id, steps, name=name, task=task, status="running", **{"entry": FROM_PROFILE} | columns
    )


def check_portable(run: Run) -> None:
    if "model" not in run.overrides and any(model.startswith("python:") for model in run.profile["model"]):
        raise UsageError(f"The model of run {run.id} was a Python object. Name one with --model.")


def _tidy_runtime(run: Run) -> Tidy | None:
    handle = RunHandle(run.id, f"{run.id}/{run.nonce}", run.executions, lambda execution: None)
    runtime = make_runtime(run.runtime, handle)  # even with no execution on record: a kill may have come first
    return runtime if isinstance(runtime, Tidy) else None
