"""`host_approver`, with a proxy on loopback that answers for every host."""

import asyncio
import http.server
import threading

import pytest

from wardsh import Shell, Ward

FETCH = "curl -sf http://packages.test/hello"


class Greeting(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")


@pytest.fixture(autouse=True)
def upstream(monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Greeting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
        yield
        server.shutdown()


@pytest.mark.parametrize(("answer", "times"), [("once", 2), ("workspace", 1)])
def test_an_answer_lets_the_connection_through(answer, times):
    asked = []
    ward = Ward(host_approver=lambda question: asked.append(question) or answer)
    with Shell(ward) as shell:
        outcome = shell.run(FETCH)
    assert (outcome.stdout, outcome.host_approvals) == ("hello", {"packages.test": answer})
    assert ward.run(FETCH).stdout == "hello"
    assert [(question.host, question.command) for question in asked] == [("packages.test", FETCH)] * times


@pytest.mark.parametrize(
    "approvers",
    [
        {"approver": lambda *_: True},
        {"host_approver": lambda _: True},
        {"host_approver": lambda _: "yes"},
        {"host_approver": lambda _: 1 / 0},
    ],
)
def test_nothing_else_grants_a_host(approvers):
    outcome = Ward(**approvers).run(FETCH)
    assert (outcome.stdout, outcome.denials[0].target) == ("", "packages.test:80")


def test_an_async_approver_answers_and_can_be_cancelled():
    async def main():
        is_asked = asyncio.Event()

        async def decide(question):
            if question.host == "slow.test":
                is_asked.set()
                await asyncio.sleep(60)
            return "once"

        async with Shell(Ward(host_approver=decide)) as shell:
            await shell.arun("kept=yes")
            waiting = asyncio.create_task(shell.arun("curl -sf http://slow.test/"))
            await is_asked.wait()
            waiting.cancel()
            await asyncio.wait([waiting])
            return await shell.arun(f"{FETCH}; echo $kept")

    assert asyncio.run(main()).stdout == "helloyes\n"
