"""A loopback model that makes the tool calls it is given, one a turn, and then says the last result.

It speaks OpenAI's Chat Completions and Responses, and Anthropic's Messages.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FakeModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # The arguments of each call, which goes to the first tool on offer.
        self.calls = []
        self.tools = []
        self.results = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def next_call(self, request, results):
        self.tools, self.results = request.get("tools", self.tools), results
        return self.calls[len(results)] if len(results) < len(self.calls) else None

    def completions(self, request):
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if (call := self.next_call(request, results)) is None:
            message, reason = {"content": results[-1]}, "stop"
        else:
            function = {"name": self.tools[0]["function"]["name"], "arguments": json.dumps(call)}
            tool_call = {"id": f"call_{len(results)}", "type": "function", "function": function}
            message, reason = {"content": None, "tool_calls": [tool_call]}, "tool_calls"
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return {"object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}

    def responses(self, request):
        results = [item["output"] for item in request["input"] if item.get("type", "").endswith("_output")]
        if (call := self.next_call(request, results)) is None:
            text = results[-1] if isinstance(results[-1], str) else results[-1][-1]["stdout"]
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item = {"type": "message", "role": "assistant", "content": content}
        elif self.tools[0]["type"] == "shell":
            item = {
                "type": "shell_call",
                "action": {"commands": [call["command"]]} if "command" in call else call,
            }
        else:
            item = {"type": "function_call", "name": self.tools[0]["name"], "arguments": json.dumps(call)}
        ids = {"id": f"item_{len(results)}", "status": "completed"}
        if call is not None:
            ids["call_id"] = f"call_{len(results)}"
        return {"object": "response", "created_at": 0, "status": "completed", "output": [item | ids]}

    def messages(self, request):
        turns = [
            message["content"] for message in request["messages"] if isinstance(message["content"], list)
        ]
        sent = [block for turn in turns for block in turn if block["type"] == "tool_result"]
        # The tool runner may send only what is new.
        results = list({block["tool_use_id"]: block for block in self.results + sent}.values())
        if (call := self.next_call(request, results)) is None:
            block, reason = {"type": "text", "text": results[-1]["content"]}, "end_turn"
        else:
            block = {
                "type": "tool_use",
                "id": f"use_{len(results)}",
                "name": self.tools[0]["name"],
                "input": call,
            }
            reason = "tool_use"
        usage = {"input_tokens": 1, "output_tokens": 1}
        return {
            "type": "message",
            "role": "assistant",
            "content": [block],
            "stop_reason": reason,
            "usage": usage,
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        protocol = getattr(self.server, self.path.partition("?")[0].rpartition("/")[2])
        answer = protocol(request)
        body = json.dumps(
            {"id": f"turn_{len(self.server.results)}", "model": request["model"], **answer}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
