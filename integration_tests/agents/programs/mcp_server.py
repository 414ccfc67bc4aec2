"""An MCP server with two tools. As a program it speaks over stdio, and notes each call in a file."""

import json
import os
import sys

TOOLS = ("lookup", "erase")


def answer(request, word, note):
    """Returns the response, if one is due. `note` gets the name of each tool that is called."""
    if "id" not in request:
        return None
    response = {"jsonrpc": "2.0", "id": request["id"]}
    method, parameters = request["method"], request.get("params", {})
    if method == "initialize":
        response["result"] = {
            "protocolVersion": parameters["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        }
    elif method == "tools/list":
        schema = {"type": "object", "properties": {}}
        tools = [
            {"name": name, "description": name, "inputSchema": schema} for name in TOOLS
        ]
        response["result"] = {"tools": tools}
    elif method == "tools/call":
        note(parameters["name"])
        text = f"{parameters['name']} says {word}"
        response["result"] = {"content": [{"type": "text", "text": text}]}
    elif method == "ping":
        response["result"] = {}
    else:
        response["error"] = {"code": -32601, "message": "no such method"}
    return response


def main():
    with open(sys.argv[1], "a", buffering=1) as calls:
        for line in sys.stdin:
            request = json.loads(line)
            response = answer(
                request, os.environ["WORD"], lambda name: print(name, file=calls)
            )
            if response:
                print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main()
