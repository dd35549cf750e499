"""A loopback model that makes the given tool calls, one a turn, in each agent's streaming protocol.

A call is the arguments for the agent's shell tool. For Claude Code, a key "tool" names another tool.
"""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Model(ThreadingHTTPServer):
    def __init__(self, calls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = calls
        self.results = []

    def next_call(self, request, results):
        """An id and the arguments, or None. A request with no tools is an aside, such as for a title."""
        if not request.get("tools"):
            return None
        self.results = [result if isinstance(result, str) else json.dumps(result) for result in results]
        return (f"call_{len(results)}", self.calls[len(results)]) if len(results) < len(self.calls) else None

    def messages(self, request):
        turns = [turn["content"] for turn in request["messages"] if isinstance(turn["content"], list)]
        results = [block["content"] for turn in turns for block in turn if block["type"] == "tool_result"]
        if call := self.next_call(request, results):
            arguments = dict(call[1])
            block = {"type": "tool_use", "id": call[0], "name": arguments.pop("tool", "Bash"), "input": {}}
            delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use"
        else:
            block = {"type": "text", "text": ""}
            delta, reason = {"type": "text_delta", "text": "Done."}, "end_turn"
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"turn_{len(results)}", "role": "assistant", "model": request["model"]}
        yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}

    def responses(self, request):
        results = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
        if call := self.next_call(request, results):
            arguments = {"cmd" if key == "command" else key: value for key, value in call[1].items()}
            item = {"type": "function_call", "call_id": call[0], "name": "exec_command"}
            item["arguments"] = json.dumps(arguments)
        else:
            content = [{"type": "output_text", "text": "Done."}]
            item = {"type": "message", "role": "assistant", "content": content}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": f"turn_{len(results)}"}}

    def generate(self, request):
        parts = [part for turn in request["contents"] for part in turn["parts"]]
        responses = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        if call := self.next_call(request, [response.get("output", response) for response in responses]):
            part = {"functionCall": {"name": "run_shell_command", "args": call[1]}}
        else:
            part = {"text": "Done."}
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}

    def completions(self, request):
        results = [turn["content"] for turn in request["messages"] if turn["role"] == "tool"]
        if call := self.next_call(request, results):
            function = {"name": "bash", "arguments": json.dumps({"description": "A step", **call[1]})}
            delta = {"tool_calls": [{"index": 0, "id": call[0], "type": "function", "function": function}]}
        else:
            delta = {"content": "Done."}
        choice = {"index": 0, "delta": {"role": "assistant", **delta}}
        choice["finish_reason"] = "tool_calls" if call else "stop"
        chunk = {"id": f"turn_{len(results)}", "object": "chat.completion.chunk", "created": 0}
        yield {**chunk, "model": request["model"], "choices": [choice]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        protocols = {
            "/messages": self.server.messages,
            "/responses": self.server.responses,
            ":streamGenerateContent": self.server.generate,
            "/completions": self.server.completions,
        }
        path = self.path.partition("?")[0]
        protocol = next((protocol for end, protocol in protocols.items() if path.endswith(end)), None)
        if protocol is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in protocol(request):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
