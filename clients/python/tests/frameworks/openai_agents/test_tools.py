import asyncio

import pytest
from adapter_contract import AGENT_ANSWER, AGENT_CALL, AGENT_VERIFY
from agents import Agent, FunctionTool, Runner, UserError
from agents.testing import function_call
from agents_scripts import call, in_loop, outputs, repeat_last_output
from real_daemon import eventually

import sandboxd
from sandboxd.integrations.openai_agents import agent_tool, sandbox_tools


async def told(model, tools, *steps):
    model.extend([*steps, repeat_last_output()])
    await Runner.run(Agent(name="agent", tools=tools), "Go.")
    return outputs(model.last_call)


def test_they_are_function_tools_with_strict_schemas(box):
    tools = sandbox_tools(box)
    assert len(tools) == 5
    for tool in tools:
        schema = tool.params_json_schema
        assert isinstance(tool, FunctionTool) and tool.strict_json_schema
        assert schema["required"] == list(schema["properties"])


@in_loop
async def test_each_tool_acts_in_the_sandbox(model):
    async with sandboxd.AsyncClient() as client, client.create() as box:
        answers = await told(
            model,
            sandbox_tools(box),
            call("write_file", path="a.txt", content="grüß"),
            call("run_command", command="cat a.txt; echo; hostname", timeout=None),
            call("run_code", code="6 * 7", language=None, timeout=None),
            call("read_file", path="a.txt", offset=None),
            call("list_directory", path=None),
        )
        assert await box.files.read_text("a.txt") == "grüß"
    assert answers[1:] == [
        "grüß\nsandbox\n[exit code 0]",
        "[result]\n42",
        "grüß",
        "a.txt (6 bytes)",
    ]


@in_loop
async def test_what_the_model_can_mend_comes_back_as_text(model, box):
    denied, slow, long, broken, listed, unknown = await told(
        model,
        sandbox_tools(box, max_output_bytes=200),
        call("run_command", command="git push"),
        call("run_command", command="sleep 600", timeout=1),
        call("run_command", command="seq 100000"),
        [function_call("run_command", '{"command": ', call_id="broken")],
        [function_call("run_command", '["ls"]', call_id="listed")],
        call("run_command", command="id", user="root"),
    )
    assert denied.startswith("[denied:") and "no-pushing" in denied
    assert "timed out after 1 s" in slow
    assert long.startswith("1\n2\n") and "bytes cut" in long and "\n100000\n" in long
    assert "JSON" in broken and "JSON object" in listed
    assert "no argument 'user'" in unknown


@in_loop
async def test_a_lost_sandbox_ends_the_run(model, box):
    tools = sandbox_tools(box)
    box.delete()
    with pytest.raises(UserError, match=box.id):
        await told(model, tools, call("run_command", command="true"))


@in_loop
async def test_cancelling_the_run_stops_its_command(model, box):
    step = call("run_command", command="touch begun; sleep 600")
    run = asyncio.create_task(told(model, sandbox_tools(box), step))
    await asyncio.to_thread(eventually, lambda: box.files.exists("begun"))
    run.cancel()
    await asyncio.wait([run])
    await asyncio.to_thread(eventually, lambda: not list(box.commands(running_only=True)))


@in_loop
async def test_a_coding_agent_is_a_tool(model):
    name, arguments = AGENT_CALL
    async with sandboxd.AsyncClient() as client:
        tool = agent_tool(client, "shell", verify=AGENT_VERIFY)
        assert AGENT_ANSWER.fullmatch(*await told(model, [tool], call(name, **arguments)))
