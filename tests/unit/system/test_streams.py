import socket
import threading

from farm.system.streams import WINDOW, Streams


def connected_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return socket.create_connection(listener.getsockname(), 60), listener.accept()[0]


def test_a_peer_that_stops_reading_holds_up_only_its_own_stream_and_loses_nothing():
    near = Streams(lambda kind, body: far.receive(kind, body))
    far = Streams(near.receive)
    ends = []
    for number in (1, 2):
        for streams in (near, far):
            user, inner = connected_pair()
            streams.add(number, inner)
            ends.append(user)
    flooder, stalled, talker, listener = ends
    size = 8 * WINDOW
    flood = threading.Thread(target=lambda: (flooder.sendall(bytes(size)), flooder.close()))
    flood.start()
    flood.join(0.3)
    assert flood.is_alive()
    talker.sendall(b"through")
    assert listener.recv(99) == b"through"
    assert sum(map(len, iter(lambda: stalled.recv(1 << 20), b""))) == size
    far.close()
    assert listener.recv(99) == b""
    near.close()
    for end in ends:
        end.close()
