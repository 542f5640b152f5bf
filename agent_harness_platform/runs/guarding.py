"""Wiring for the flow guard. Its folder is imported only for a profile that turns it on."""

from typing import TYPE_CHECKING, Any

from ..core.seams import Policy
from ..core.session import Session
from ..core.tool import Tool
from ..ledger import taint
from ..ledger.taint import Taint
from ..policy import from_flow
from ..policy.egress import EgressGuard
from ..profile import Profile
from ..tools.supplies import Supplies

if TYPE_CHECKING:
    from ..policy.flow.guard import FlowGuard


def make_guards(
    profile: Profile, policy: Policy, session: Session
) -> "tuple[FlowGuard | None, EgressGuard]":
    if not profile.policy.flow.is_on:
        return None, EgressGuard(profile, session)
    flow = from_flow("guard:FlowGuard")(profile.policy.flow, policy, session)
    return flow, from_flow("egress:GuardedEgress")(profile, session, flow)


def open_guard(supplies: Supplies, tools: list[Tool[Any]]) -> None:
    """`tools` are all that the profile names, also those that a rule blocks."""
    session = supplies.session
    if supplies.flow:
        supplies.flow.open(check_guarded_names(supplies, tools))
    elif taint.is_clean(session.run_id):  # the guard was on, and might be turned on again
        unwatched = Taint(session.next_number, "the guard was off", "whatever its calls returned")
        taint.mark_tainted(session.lease, unwatched)


def check_guarded_names(supplies: Supplies, tools: list[Tool[Any]]) -> dict[str, list[str]]:
    """Refuse a misspelt name in `policy.flow`. Returns the arguments of each service and tool."""
    arguments = from_flow("names:arguments_of")(tools, supplies.services.services)
    from_flow("names:check_names")(supplies.profile, arguments)
    return dict(arguments)
