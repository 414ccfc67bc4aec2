"""The steps of a script, and each model API's way to stream one."""

import json
import re
import uuid
from dataclasses import dataclass

INPUT_TOKENS, OUTPUT_TOKENS = 100, 7


@dataclass
class Say:
    text: str


@dataclass
class Shell:
    command: str


@dataclass
class Mcp:
    server: str
    tool: str


@dataclass
class UseSkill:
    name: str


@dataclass
class Call:
    """A tool by the program's own name."""

    tool: str
    arguments: dict


@dataclass
class Refuse:
    """Answers this and every later request with an HTTP error."""

    status: int


class Hang:
    """Never answers."""


def new_id():
    return f"call_{uuid.uuid4().hex[:12]}"


def codex_skill(name, prompt):
    """Codex has no tool for skills. It tells the model where each is, beneath a root's alias."""
    alias = re.search(rf"\(file: (\w+)/{name}/SKILL\.md\)", prompt)
    root = alias and re.search(rf"`{alias[1]}` = `(.*?)`", prompt)
    return Shell(f"cat {root[1]}/{name}/SKILL.md") if root else Say("no such skill")


def responses(step, request):
    """OpenAI's Responses API, with the tools of Codex."""
    if isinstance(step, UseSkill):
        step = codex_skill(step.name, json.dumps(request))
    match step:
        case Say(text):
            content = [{"type": "output_text", "text": text}]
            item = {"type": "message", "role": "assistant", "content": content}
        case Shell(command):
            item = {"name": "exec_command", "arguments": json.dumps({"cmd": command})}
        case Mcp(server, tool):
            item = {"namespace": f"mcp__{server}", "name": tool, "arguments": "{}"}
        case Call(tool, arguments):
            item = {"name": tool, "arguments": json.dumps(arguments)}
    if "name" in item:
        item |= {"type": "function_call", "call_id": new_id()}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": new_id(), "usage": usage}}


def opencode_step(step):
    match step:
        case Shell(command):
            return Call("bash", {"command": command})
        case Mcp(server, tool):
            return Call(f"{server}_{tool}", {})
        case UseSkill(name):
            return Call("skill", {"name": name})
    return step


def chat_completions(step, request):
    """OpenAI's Chat Completions API, with the tools of OpenCode."""
    match opencode_step(step):
        case Say(text):
            choice = {"delta": {"content": text}, "finish_reason": "stop"}
        case Call(tool, arguments):
            function = {"name": tool, "arguments": json.dumps(arguments)}
            call = {
                "index": 0,
                "id": new_id(),
                "type": "function",
                "function": function,
            }
            choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    yield {"choices": [{"index": 0, **choice}], "usage": usage}


def messages(step, request):
    """Anthropic's Messages API, with the tools of OpenCode."""
    match opencode_step(step):
        case Say(text):
            block, reason = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": text}
        case Call(tool, arguments):
            block = {"type": "tool_use", "id": new_id(), "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            reason = "tool_use"
    message = {"id": new_id(), "usage": {"input_tokens": INPUT_TOKENS}}
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    usage = {"output_tokens": OUTPUT_TOKENS}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def generate_content(step, request):
    """Google's API, with the tools of Gemini CLI."""
    match step:
        case Shell(command):
            step = Call("run_shell_command", {"command": command})
        case Mcp(server, tool):
            step = Call(f"mcp_{server}_{tool}", {})
        case UseSkill(name):
            step = Call("activate_skill", {"name": name})
    if isinstance(step, Say):
        part = {"text": step.text}
    else:
        part = {"functionCall": {"name": step.tool, "args": step.arguments}}
    content = {"role": "model", "parts": [part]}
    yield {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


BY_PATH_END = {
    "/responses": responses,
    "/chat/completions": chat_completions,
    "/messages": messages,
    ":streamGenerateContent": generate_content,
}
