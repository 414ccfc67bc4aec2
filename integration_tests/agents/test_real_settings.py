"""What the real CLIs make of native fields, of a shell that is denied, and of a dollar sign."""

import pytest
from model_apis import Mcp, Say, Shell
from real_clis import MODELS
from sandboxd import AgentDescription

NATIVE = {
    "codex": {
        "approval_policy": "on-request",
        "extra_config": {"developer_instructions": "Mind the kettle."},
    },
    "opencode": {
        "lsp": False,
        "formatter": False,
        "compaction": {"enabled": False, "reserved": 1000},
        "extra_config": {"agent": {"build": {"prompt": "Mind the kettle."}}},
    },
    "gemini": {"extra_config": {"context": {"fileName": ["KETTLE.md"]}}},
}


@pytest.mark.parametrize("cli", MODELS)
def test_native_fields_count_and_a_denied_shell_is_refused(cli, model, repo, client):
    (repo / "KETTLE.md").write_text("Mind the kettle.")
    calls = "/tmp/$HOME ${PATH}"
    server = {
        "command": ["python3", "/usr/local/bin/mcp_server.py", calls],
        "environment": {"WORD": "medlar"},
    }
    description = AgentDescription(
        native=NATIVE, permissions={"shell": "deny"}, mcp_servers={"near": server}
    )
    script = model.play(Shell("touch ran"), Mcp("near", "lookup"), Say("Done."))
    result = client.agents.run(cli, "Go", repo=repo, description=description, keep=True)
    assert (result.check().diff, len(result.refused_tool_calls)) == (b"", 1)
    assert "Mind the kettle." in script.requests[0].text
    assert client.get(result.sandbox_id).files.read(calls) == b"lookup\n"
