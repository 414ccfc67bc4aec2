"""Rules on commands and files, and approvals."""

import shlex

import pytest
from real_daemon import eventually
from rig import outcome
from sandboxd import v1
from table import Refused, case, refuses


def denying(rig, groups):
    rules = [
        {"effect": v1.RULE_EFFECT_DENY, "commands": commands} for commands in groups
    ]
    box = rig.create(policy={"exec_rules": rules})
    rig.sh(box, "true")
    with pytest.raises(Refused, match="POLICY_DENIED"):
        rig.sh(box, groups[-1][-1])


@refuses("A sandbox's rules on commands and files", "rules")
def _(rig, count):
    denying(rig, [[f"tool{i} *"] for i in range(count)])


@refuses("Their patterns and users", "patterns and users")
def _(rig, count):
    denying(rig, [[f"tool{i} *" for i in range(count)]])


@refuses("Shells within shells that a rule looks into", "POLICY_DENIED")
def _(rig, levels):
    rule = {"effect": v1.RULE_EFFECT_DENY, "commands": ["git push*"]}
    argv = ["true"]
    for _ in range(levels):
        argv = ["sh", "-c", shlex.join(argv)]
    rig.run(rig.create(policy={"exec_rules": [rule]}), argv=argv)


@case(
    "Words after a wrapper such as `env` that a rule takes for the program, besides options, their values and variables"
)
def _(rig, row):
    rule = {"effect": v1.RULE_EFFECT_DENY, "commands": ["git push*"]}
    box = rig.create(policy={"exec_rules": [rule]})

    def run(place):
        return rig.run(box, argv=["env", "echo", *["a"] * (place - 2), "git", "push"])

    with pytest.raises(Refused, match="POLICY_DENIED"):
        run(row.value)
    assert run(row.value + 1).endswith(b"git push\n")


def decide(rig, **fields):
    box = rig.create(policy={"exec_default": v1.RULE_EFFECT_ASK})
    token = rig.call("CreateToken").text  # Nobody may approve their own request.
    held = rig.begin("Run", token=token, sandbox_id=box, command={"argv": ["true"]})
    (asked,) = eventually(lambda: rig.call("ListApprovals", sandbox_id=box).approvals)
    rig.call(
        "DecideApproval", approval_id=asked.id, decision=v1.DECISION_APPROVE, **fields
    )
    assert outcome(held).exec.result.outcome == v1.OUTCOME_EXITED


refuses("An approver's comment", "comment")(
    lambda rig, size: decide(rig, comment="c" * size)
)
refuses("The time for which an approval is remembered", "remember")(
    lambda rig, seconds: decide(rig, remember={"seconds": seconds})
)


@case("Watches of approvals, of a tenant and the daemon")
def _(rig, row):
    of_tenant, of_daemon = row.values
    with rig.another("") as other:
        watches = []

        def new_approver():
            name = other.call(
                "CreateTenant", tenant={"name": f"t{len(watches)}"}
            ).tenant.name
            return other.call("CreateToken", tenant=name, roles=[v1.ROLE_APPROVER]).text

        while len(watches) < of_daemon:
            token = new_approver()
            begun = [
                other.begin("WatchApprovals", token=token) for _ in range(of_tenant)
            ]
            watches += begun
            for watch in begun:
                next(watch)
            with row.refusal("this tenant"):
                other.call("WatchApprovals", token=token)
        with row.refusal("the daemon"):
            other.call("WatchApprovals", token=new_approver())


@case("Held uploads of a sandbox, a tenant and the daemon, in multiples of that")
def _(rig, row):
    of_sandbox, of_tenant, of_daemon = row.values
    with rig.another('[policy]\nmax_held_upload = "1K"') as other:
        held = []

        def new_tenant():
            tenant = {"name": f"t{len(held)}", "backends": ["fake"]}
            name = other.call("CreateTenant", tenant=tenant).tenant.name
            return other.call("CreateToken", tenant=name).text

        def new_box(token):
            asking = {"write_default": v1.RULE_EFFECT_ASK}
            box = other.call(
                "CreateSandbox", token=token, backend="fake", policy=asking
            ).sandbox.id
            return {"token": token, "sandbox_id": box}

        def write(box):
            data = bytes(1024)
            return other.begin(
                "WriteFile", **box, path=str(len(held)), data=data, finish=True
            )

        def hold(box):
            for _ in range(of_sandbox):
                held.append(write(box))
            eventually(lambda: len(other.call("ListApprovals").approvals) == len(held))

        def assert_full(box, scope):
            with row.refusal(scope):
                outcome(write(box))

        while len(held) < of_daemon:
            token = new_tenant()
            for _ in range(of_tenant // of_sandbox):
                hold(box := new_box(token))
                assert_full(box, "this sandbox")
            assert_full(new_box(token), "this tenant")
        assert_full(new_box(new_tenant()), "the daemon")
