"""An MCP server for Claude Code's --permission-prompt-tool. It stands for a user who says yes."""

import json
import sys

for line in sys.stdin:
    request = json.loads(line)
    parameters = request.get("params", {})
    if request["method"] == "initialize":
        result = {"protocolVersion": parameters["protocolVersion"], "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "user", "version": "1"}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "answer", "inputSchema": {"type": "object"}}]}
    elif request["method"] == "tools/call":
        answer = {"behavior": "allow", "updatedInput": parameters["arguments"]["input"]}
        result = {"content": [{"type": "text", "text": json.dumps(answer)}]}
    else:
        result = None
    if "id" in request:
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
