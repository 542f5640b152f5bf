"""The one place that decides what happens to a tool call. Pure: it reads the profile and the call."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from .commands import could_match, split_commands
from .profile import Policy, PolicyRule
from .services import Service

RISKS = ("low", "medium", "high", "block")


@dataclass(frozen=True)
class Verdict:
    risk: str
    why: str
    action: Literal["run", "notify", "wait", "block"] = "run"


def assess(
    policy: Policy, tool: str, args: Mapping[str, Any], *, isolated: bool, services: Mapping[str, Service]
) -> Verdict:
    """With empty `args`, this judges the tool as a whole."""
    service = services.get(args.get("service_name", "")) if tool == "exec_service" else None
    rules = [rule for rule in policy.rules if rule.tool == tool and not rule.command and not rule.service]
    verdict = _strictest(rules) or _default(tool, isolated, service)
    if service and service.risk == "block":  # no rule lifts this
        verdict = _default(tool, isolated, service)
    if verdict.risk != "block":
        if service:
            named = [rule for rule in policy.rules if rule.service and fnmatchcase(args["service_name"], rule.service)]
            verdict = _strictest(named) or verdict
        elif tool == "exec" and args and (command_rules := [rule for rule in policy.rules if rule.command]):
            verdict = _judge_script(args["command"], command_rules, verdict)
    writes = service.mutating if service else tool == "memory" and args.get("action") in ("write", "delete")
    if policy.trust == "read_only" and (writes or (tool == "exec" and not isolated)):
        verdict = Verdict("block", "the profile is read_only")
    if verdict.risk == "block":
        return Verdict(verdict.risk, verdict.why, "block")
    if tool == "ask_question" or (verdict.risk == "high" and policy.trust != "autonomous"):
        return Verdict(verdict.risk, verdict.why, "wait")
    return Verdict(verdict.risk, verdict.why, "run" if verdict.risk == "low" else "notify")


def _default(tool: str, isolated: bool, service: Service | None) -> Verdict:
    if service:
        return Verdict(service.risk, f"the service declares {service.risk} risk")
    if tool == "exec":
        return Verdict("medium", "it runs in the sandbox") if isolated else Verdict("high", "it runs with no isolation")
    if tool in ("skill", "memory", "ask_question"):
        return Verdict("low", "it has no outside effect")
    return Verdict("high", "its effects are unknown")


def _strictest(rules: list[PolicyRule]) -> Verdict | None:
    rule = max(rules, key=lambda rule: RISKS.index(rule.risk), default=None)
    if rule is None:
        return None
    return Verdict(rule.risk, f"the rule for `{rule.command or rule.service or rule.tool}` says {rule.risk}")


def _judge_script(script: str, rules: list[PolicyRule], default: Verdict) -> Verdict:
    """A script is as risky as its riskiest command. A rule that raises risk matches eagerly, others to the letter."""

    def matches(command: str, rule: PolicyRule) -> bool:
        raises = RISKS.index(rule.risk) > RISKS.index(default.risk)
        return (could_match if raises else fnmatchcase)(command, rule.command or "")

    if (commands := split_commands(script)) is None:
        verdicts = [default, *(Verdict(r.risk, f"it does not parse, so it may hold `{r.command}`") for r in rules)]
    else:
        verdicts = [_strictest([rule for rule in rules if matches(command, rule)]) or default for command in commands]
    return max(verdicts, key=lambda verdict: RISKS.index(verdict.risk), default=default)
