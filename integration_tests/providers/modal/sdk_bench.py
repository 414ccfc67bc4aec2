"""Does what each line of stdin says with Modal's SDK, for the count of round trips."""

import sys

import modal

app = modal.App.lookup("bench", create_if_missing=True)
image = modal.Image.from_registry("python:3.13-slim")
for line in sys.stdin:
    match line.strip():
        case "create":
            sandbox = modal.Sandbox.create(app=app, image=image)
        case "exec":
            assert sandbox.exec("true").wait() == 0
        case "delete":
            sandbox.terminate()
    print(flush=True)
