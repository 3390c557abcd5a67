"""A TCP proxy on loopback that records what passes, and lets a test delay or break it."""

import contextlib
import socket
import threading
import time
from dataclasses import dataclass, field

from servers import HOST, PROXY_HOST


@dataclass
class Exchange:
    """A request and its answer. The proxy's `meddle` may set the last two fields, or take its time."""

    request: bytes
    began: float = field(default_factory=time.monotonic)
    ended: float = 0.0
    answered: int = 0
    reply: bytes | None = None
    """Sent in the server's place, after which the connection is closed."""
    cut_after: int | None = None
    """The connection is closed once this much of the server's answer has passed."""


class Proxy:
    """Listens on PROXY_HOST, at the port that the server has on HOST."""

    def __init__(self, port, *, multiplexed=False):
        self.port = port
        # Where requests do not wait for answers, each piece that arrives is taken for a request.
        self.multiplexed = multiplexed
        self.exchanges = []
        self.cuts = 0
        self.meddle = lambda exchange: None
        self.listener = socket.create_server((PROXY_HOST, port), backlog=256)
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        hang_up(self.listener)
        self.listener.close()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=[self.listener.accept()[0]], daemon=True).start()

    def serve(self, client):
        with client, socket.create_connection((HOST, self.port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            history = []
            answers = threading.Thread(target=self.pass_answers, args=[server, client, history], daemon=True)
            answers.start()
            with contextlib.suppress(OSError):
                self.pass_requests(client, server, history)
            # A client that has no more to say may still be listening.
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_WR)
            answers.join()

    def pass_requests(self, client, server, history):
        while data := client.recv(1 << 16):
            if self.multiplexed or not history or history[-1].answered:
                exchange = Exchange(data)
                self.exchanges.append(exchange)
                self.meddle(exchange)
                history.append(exchange)
                if exchange.reply is not None:
                    client.sendall(exchange.reply)
                    hang_up(client, server)
                    return
            server.sendall(data)

    def pass_answers(self, server, client, history):
        with contextlib.suppress(OSError):
            while (data := server.recv(1 << 16)) and history:
                exchange = history[-1]
                room = len(data) if exchange.cut_after is None else exchange.cut_after - exchange.answered
                exchange.answered += len(data)
                exchange.ended = time.monotonic()
                client.sendall(data[:room])
                if room < len(data):
                    self.cuts += 1
                    break
        hang_up(client, server)


def most_at_once(exchanges):
    spans = [(each.began, each.ended) for each in exchanges if each.answered]
    return max(sum(began <= moment < ended for began, ended in spans) for moment, _ in spans)


def hang_up(*connections):
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
