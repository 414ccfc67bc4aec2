import json

import pytest
from adapter_contract import (
    AGENT_ANSWER,
    AGENT_CALL,
    AGENT_VERIFY,
    ARGUMENTS,
    PAGE,
    PROBE,
    PROBE_ANSWER,
    AdapterContract,
    assert_cancelling_stops_the_command,
    command,
)
from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import BaseTool
from crewai.utilities import agent_utils
from doc_snippets import snippets
from stand_in_daemon import Refusal, StandIn

import sandboxd
from sandboxd.integrations.crewai import agent_tool, sandbox_tools

# Early versions call tools only through the model's text.
STYLES = ["text", "native"] if hasattr(agent_utils, "convert_tools_to_openai_schema") else ["text"]


class Script:
    def __init__(self, calls, style="text"):
        self.calls, self.answers, self.offered = calls, [], ""
        self._turn = 0
        reply = self.reply_natively if style == "native" else self.reply_in_text

        class Model(BaseLLM):
            def call(self, messages, tools=None, *others, **options):
                return reply(messages, tools)

            def supports_function_calling(self):
                return style == "native"

        self.model = Model(model="scripted")

    def reply_natively(self, messages, tools):
        self.offered = json.dumps(tools)
        self.answers = [found["content"] for found in messages if found["role"] == "tool"]
        if not (call := self._next_call()):
            return "Done."
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        return [{"id": f"call-{self._turn}", "type": "function", "function": function}]

    def reply_in_text(self, messages, tools):
        self.offered = messages[0]["content"]
        said = [found["content"] for found in messages if found["role"] == "assistant"]
        seen = [text.partition("\nObservation: ")[2] for text in said]
        # Now and then CrewAI adds a reminder of the tools.
        self.answers = [text.partition("\n\n\nYou ONLY have")[0] for text in seen if text]
        if not (call := self._next_call()):
            return "Thought: I now know the final answer\nFinal Answer: Done."
        return f"Thought: Next.\nAction: {call[0]}\nAction Input: {json.dumps(call[1])}"

    def _next_call(self):
        self._turn += 1
        return self.calls[self._turn - 1] if self._turn <= len(self.calls) else None

    def run(self, tools):
        agent = Agent(role="Coder", goal="Code", backstory="None", llm=self.model, tools=tools)
        task = Task(description="Go.", expected_output="A word", agent=agent)
        assert Crew(agents=[agent], tasks=[task], cache=True).kickoff().raw == "Done."
        return self.answers


@pytest.fixture(params=STYLES)
def style(request):
    return request.param


class TestCrewAi(AdapterContract):
    @pytest.fixture
    def converse(self, style):
        return lambda box, calls, **options: Script(calls, style).run(sandbox_tools(box, **options))


def test_the_model_is_offered_the_tools(box, style):
    script = Script([], style)
    script.run(sandbox_tools(box))
    for name, arguments in ARGUMENTS.items():
        assert all(word in script.offered for word in (name, *arguments))
    assert "A relative path starts at /workspace" in script.offered


def test_a_command_whose_fate_is_unknown_is_not_started_again(style):
    def refuse(request):
        raise Refusal("UNAVAILABLE", "SANDBOX_UNREACHABLE", "it does not answer")

    def describe(request):
        network = {"mode": sandboxd.v1.NETWORK_MODE_NONE}
        return sandboxd.v1.GetSandboxResponse(sandbox={"id": "sb-1", "network": network})

    with (
        StandIn(GetSandbox=describe, Start=refuse) as daemon,
        sandboxd.Client(daemon.address, retry_time=0) as client,
    ):
        (answer,) = Script([command("deploy")], style).run(sandbox_tools(client.get("sb-1")))
    assert "it does not answer" in answer
    assert "may have started" in answer
    assert len(daemon.requests("Start")) == 1


@pytest.mark.skipif(not hasattr(BaseTool, "arun"), reason="this CrewAI has no async tools")
def test_cancelling_an_async_call_stops_the_command(box):
    tools = {tool.name: tool for tool in sandbox_tools(box)}
    assert_cancelling_stops_the_command(box, lambda call: tools[call[0]].arun(**call[1]))


def test_the_manuals_example():
    (snippet,) = snippets(PAGE, "CrewAI")
    script = Script([PROBE])
    exec(snippet, {"model": script.model})  # noqa: S102
    assert script.answers == [PROBE_ANSWER]


def test_a_coding_agent_is_a_tool(client):
    (answer,) = Script([AGENT_CALL]).run([agent_tool(client, "shell", verify=AGENT_VERIFY)])
    assert AGENT_ANSWER.fullmatch(answer.strip())
