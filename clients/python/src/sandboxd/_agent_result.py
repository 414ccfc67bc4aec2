"""What an agent's run gives back."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from sandboxd import errors, v1
from sandboxd._values import Words

AgentOutcome = Literal[
    "succeeded",
    "verification_failed",
    "agent_failed",
    "timed_out",
    "cancelled",
    "program_missing",
    "error",
    "unknown",
]
_OUTCOMES = Words(v1.AgentOutcome.items(), "AGENT_OUTCOME_")


@dataclass(frozen=True)
class AgentResult:
    """A finished run. All but `outcome` and `verification` is the sandbox's word."""

    outcome: AgentOutcome
    message: str
    """The cause, for people. Empty if it succeeded."""
    final_message: str
    diff: bytes | None = field(repr=False)
    """For `git apply`. None if there is none to be had, and then `warnings` may say why."""
    artifacts: dict[str, bytes] = field(repr=False)
    verification: v1.Verification | None = field(repr=False)
    usage: v1.AgentUsage = field(repr=False)
    refused_tool_calls: list[v1.RefusedToolCall] = field(repr=False)
    warnings: list[str]
    sandbox_id: str
    run_id: str
    info: v1.AgentRun = field(repr=False)
    """All that the daemon said of it."""

    @property
    def ok(self) -> bool:
        """The agent finished, and no verification failed. See also `verified`."""
        return self.outcome == "succeeded"

    @property
    def verified(self) -> bool:
        return self.verification is not None and self.verification.passed

    @property
    def output(self) -> Any:
        """The final message as JSON, for a description with an `output_schema`."""
        return json.loads(self.final_message)

    def check(self) -> AgentResult:
        """Returns this result if it is `ok`, and otherwise raises AgentFailedError."""
        if self.ok:
            return self
        error = errors.AgentFailedError(f"{self.outcome.replace('_', ' ')}: {self.message}")
        error.result = self
        raise error


def agent_result(
    run: v1.AgentRun, diff: bytes | None, artifacts: dict[str, bytes], warnings: list[str]
) -> AgentResult:
    result = run.result
    return AgentResult(
        outcome=_OUTCOMES[result.outcome],
        message=result.message,
        final_message=result.final_message,
        diff=diff,
        artifacts=artifacts,
        verification=result.verification if result.HasField("verification") else None,
        usage=result.usage,
        refused_tool_calls=list(result.refused_tool_calls),
        warnings=[*run.warnings, *warnings],
        sandbox_id=run.sandbox_id,
        run_id=run.id,
        info=run,
    )
