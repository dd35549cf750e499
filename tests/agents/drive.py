"""Runs one agent against the loopback model, and prints what the model was told of each call.

Usage, in a new network namespace: drive.py PROGRAM CALLS_AS_JSON [ARGUMENT]...
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

from model import Model

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def claude(url):
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return ["-p", "Go."], variables


def codex(url):
    provider = f'model_providers.loopback={{name="loopback",base_url="{url}/v1",wire_api="responses"}}'
    settings = ["-c", provider, "-c", "model_provider=loopback", "-c", "model=loopback"]
    # Stands for the user's yes in /hooks.
    return ["exec", "--dangerously-bypass-hook-trust", *settings, "Go."], {}


def gemini(url):
    variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}
    return ["--model", "gemini-2.5-flash", "-p", "Go."], {**variables, "GEMINI_CLI_TRUST_WORKSPACE": "true"}


def copilot(url):
    variables = {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_MODEL": "loopback"}
    return ["-p", "Go."], {**variables, "COPILOT_OFFLINE": "true"}


def main(program, calls, *arguments):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this needs a network namespace of its own")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    model = Model(json.loads(calls))
    threading.Thread(target=model.serve_forever, daemon=True).start()
    launch = {launch.__name__: launch for launch in (claude, codex, gemini, copilot)}[Path(program).name]
    words, variables = launch(model.url)
    command = [program, *words, *arguments]
    subprocess.run(command, env=os.environ | variables, stdout=sys.stderr, timeout=120, check=True)
    print(json.dumps(model.results))


main(*sys.argv[1:])
