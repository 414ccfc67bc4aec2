"""A coding agent's result, as text for another model."""

from __future__ import annotations

from sandboxd._agent_result import AgentResult
from sandboxd._tooling.excerpt import Report


def report_of(result: AgentResult, max_output_bytes: int) -> str:
    report = Report(max_output_bytes, ("stdout", "diff", "verification"))
    report["stdout"].add(result.final_message.encode())
    report["diff"].add(result.diff or b"")
    for step in result.verification.steps if result.verification else ():
        if step.exit_code:
            report["verification"].add(step.output)
    if result.diff == b"":
        report.notes.append("no file was changed")
    if tools := sorted({call.tool[:64] for call in result.refused_tool_calls}):
        report.notes.append(f"it was refused calls of: {', '.join(tools)}")
    if result.ok:
        report.notes.append("verification passed" if result.verified else "finished, not verified")
    else:
        report.notes.append(f"{result.outcome.replace('_', ' ')}: {result.message}")
    return str(report)
