#!/usr/bin/python3 -IS
"""Stands in for the program through which Modal's SDK reads and writes a sandbox's files."""

import json
import os
import shutil
import sys

((verb, arguments),) = json.loads(sys.argv[1]).items()
try:
    if verb == "WriteFile":
        os.makedirs(os.path.dirname(arguments["path"]), exist_ok=True)
        with open(arguments["path"], "wb") as target:
            shutil.copyfileobj(sys.stdin.buffer, target)
    elif verb == "ReadFile":
        with open(arguments["path"], "rb") as source:
            shutil.copyfileobj(source, sys.stdout.buffer)
    else:
        sys.exit(json.dumps({"error_kind": "NotSupported", "message": verb}))
except FileNotFoundError:
    sys.exit(json.dumps({"error_kind": "NotFound", "message": "no such file"}))
