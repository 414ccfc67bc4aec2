import asyncio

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
    as_async,
    assert_cancelling_stops_the_command,
    command,
)
from doc_snippets import snippets
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset

from sandboxd import errors
from sandboxd.integrations.pydantic_ai import agent_tool, sandbox_tools


class Script:
    def __init__(self, calls, per_turn=1):
        self.per_turn = per_turn
        self.calls, self.answers, self.offered = calls, [], []
        self.model = FunctionModel(self.reply)

    async def reply(self, messages, info):
        self.offered = info.function_tools
        parts = [part for message in messages for part in message.parts]
        self.answers = [part.content for part in parts if isinstance(part, ToolReturnPart)]
        calls = self.calls[len(self.answers) :][: self.per_turn]
        return ModelResponse([ToolCallPart(*call) for call in calls] or [TextPart("Done.")])


@pytest.fixture(autouse=True)
def event_loop_for_run_sync():
    """`run_sync` would make one, and leave it open."""
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    yield
    loop.close()


class TestPydanticAi(AdapterContract):
    @pytest.fixture(params=["tools", "async toolset"])
    def converse(self, request):
        def run(box, calls, **options):
            script = Script(calls)
            if request.param == "tools":
                Agent(script.model, tools=sandbox_tools(box, **options)).run_sync("Go.")
            else:
                toolset = FunctionToolset(sandbox_tools(as_async(box), **options))
                asyncio.run(Agent(script.model).run("Go.", toolsets=[toolset]))
            return script.answers

        return run


def test_the_model_is_offered_the_tools(box):
    script = Script([])
    Agent(script.model, tools=sandbox_tools(box)).run_sync("Go.")
    offered = {
        tool.name: list(tool.parameters_json_schema["properties"]) for tool in script.offered
    }
    assert offered == ARGUMENTS
    assert all(tool.description for tool in script.offered)


def test_the_calls_of_one_turn_run_in_order(box):
    calls = [command("python3 -c 'print(42)' >new; mv new a"), ("read_file", {"path": "a"})]
    script = Script(calls, per_turn=2)
    Agent(script.model, tools=sandbox_tools(box)).run_sync("Go.")
    assert script.answers == ["[exit code 0]", "42\n"]


def test_cancelling_the_run_stops_the_command(box):
    assert_cancelling_stops_the_command(
        box, lambda call: Agent(Script([call]).model, tools=sandbox_tools(box)).run("Go.")
    )


def test_a_lost_sandbox_ends_the_run(box):
    agent = Agent(Script([PROBE]).model, tools=sandbox_tools(box))
    box.delete()
    with pytest.raises(errors.SandboxNotFoundError):
        agent.run_sync("Go.")


def test_the_manuals_example():
    (snippet,) = snippets(PAGE, "Pydantic AI")
    script = Script([PROBE])
    exec(snippet, {"model": script.model})  # noqa: S102
    assert script.answers == [PROBE_ANSWER]


def test_a_coding_agent_is_a_tool(client):
    script = Script([AGENT_CALL])
    Agent(script.model, tools=[agent_tool(client, "shell", verify=AGENT_VERIFY)]).run_sync("Go.")
    assert AGENT_ANSWER.fullmatch(*script.answers)
