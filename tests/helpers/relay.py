"""A relay on loopback to a test's own PostgreSQL, which can hold back or lose what passes."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url):
        self._port, self._listener = urlsplit(url).port, socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.accepted = []
        self._flowing, self._fates, self._doomed = threading.Event(), {}, None

    def __enter__(self):
        self.thaw()
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.thaw()
        _hang_up(self._listener, *self.accepted)
        self._listener.close()

    def freeze(self):
        self._flowing.clear()

    def thaw(self):
        self._flowing.set()

    def forget_connections(self, fate):
        """As a firewall does. What is next sent on one meets a "reset", or "silence"."""
        self._fates = dict.fromkeys(self.accepted, fate)

    def lose_reply_to(self, text, then=lambda: None):
        """The next statement with this text is committed, and then its connection breaks."""
        self._doomed = text.encode(), then

    def _accept(self):
        with suppress(OSError):
            while True:
                self.accepted.append(client := self._listener.accept()[0])
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, socket.create_connection(("127.0.0.1", self._port)) as server:
            losses = []
            replies = threading.Thread(target=self._replies, args=(server, client, losses))
            replies.start()
            with suppress(OSError):
                while (data := client.recv(65536)) and self._fates.get(client) != "reset":
                    self._flowing.wait()
                    if self._doomed and self._doomed[0] in data:
                        losses.append(self._doomed[1])
                        self._doomed = None
                    if client not in self._fates:
                        server.sendall(data)
            _hang_up(client, server)
            replies.join()

    def _replies(self, server, client, losses):
        with suppress(OSError):
            while data := server.recv(65536):
                self._flowing.wait()
                if not losses:
                    client.sendall(data)
                elif data.endswith(b"Z\0\0\0\5I"):  # Ready for a query, so it has committed.
                    losses[0]()
                    break
        _hang_up(client, server)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
