"""A TCP path between a client and a server, which a test can cut."""

import contextlib
import socket
import threading


class Cable:
    """Carries each connection accepted on `listener` to the socket that `connect()` returns."""

    def __init__(self, listener, connect):
        self._listener = listener
        self._connect = connect
        self._flowing = threading.Event()
        self._flowing.set()
        self.accepted = 0
        self._live = set()
        self._stranded = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def freeze(self):
        self._flowing.clear()

    def thaw(self):
        self._flowing.set()

    def strand(self):
        self._stranded |= self._live

    def drop(self):
        for end in self._live.copy():
            _hang_up(end)

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.drop()
        self.thaw()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client):
        self._flowing.wait()
        with contextlib.suppress(OSError), client, self._connect() as server:
            for end in (client, server):
                if end.family == socket.AF_INET:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._live |= {client, server}
            back = threading.Thread(target=self._copy, args=(server, client), daemon=True)
            back.start()
            self._copy(client, server)
            back.join()
            self._live -= {client, server}

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while block := source.recv(1 << 18):
                self._flowing.wait()
                if source not in self._stranded:
                    target.sendall(block)
        self._flowing.wait()
        if source not in self._stranded:
            _hang_up(target)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
