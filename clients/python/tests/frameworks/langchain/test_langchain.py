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
)
from doc_snippets import snippets
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from sandboxd import errors
from sandboxd.integrations.langchain import agent_tool, sandbox_tools

ASK = {"messages": [("user", "Go.")]}


class ScriptedModel(BaseChatModel):
    calls: list
    answers: list = []  # noqa: RUF012
    offered: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        self.offered = [convert_to_openai_tool(tool)["function"] for tool in tools]
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.answers = [found.content for found in messages if isinstance(found, ToolMessage)]
        turn = len(self.answers)
        calls = [
            {"name": name, "args": arguments, "id": f"call-{turn}"}
            for name, arguments in self.calls[turn : turn + 1]
        ]
        message = AIMessage("" if calls else "Done.", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


def plain_graph(model, tools):
    bound = model.bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile()


class TestLangChain(AdapterContract):
    @pytest.fixture(params=["agent", "async agent", "graph"])
    def converse(self, request):
        def run(box, calls, **options):
            model = ScriptedModel(calls=calls)
            if request.param == "async agent":
                agent = create_agent(model, sandbox_tools(as_async(box), **options))
                asyncio.run(agent.ainvoke(ASK))
            else:
                build = plain_graph if request.param == "graph" else create_agent
                build(model, sandbox_tools(box, **options)).invoke(ASK)
            return model.answers

        return run


def test_the_model_is_offered_the_tools(box):
    model = ScriptedModel(calls=[])
    create_agent(model, sandbox_tools(box)).invoke(ASK)
    offered = {tool["name"]: list(tool["parameters"]["properties"]) for tool in model.offered}
    assert offered == ARGUMENTS
    assert all(tool["description"] for tool in model.offered)


def test_cancelling_the_run_stops_the_command(box):
    assert_cancelling_stops_the_command(
        box, lambda call: create_agent(ScriptedModel(calls=[call]), sandbox_tools(box)).ainvoke(ASK)
    )


def test_a_lost_sandbox_ends_the_run(box):
    agent = create_agent(ScriptedModel(calls=[PROBE]), sandbox_tools(box))
    box.delete()
    with pytest.raises(errors.SandboxNotFoundError):
        agent.invoke(ASK)


def test_the_manuals_example():
    (snippet,) = snippets(PAGE, "LangChain and LangGraph")
    model = ScriptedModel(calls=[PROBE])
    exec(snippet, {"model": model})  # noqa: S102
    assert model.answers == [PROBE_ANSWER]


def test_a_coding_agent_is_a_tool(client):
    model = ScriptedModel(calls=[AGENT_CALL])
    create_agent(model, [agent_tool(client, "shell", verify=AGENT_VERIFY)]).invoke(ASK)
    assert AGENT_ANSWER.fullmatch(*model.answers)
