from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from farm.nodes.transports.ssh.link import Wire


def test_several_threads_may_close_a_wire_through_a_proxy_at_once():
    with ThreadPoolExecutor(4) as pool:
        for _ in range(300):
            wire = Wire(SimpleNamespace(proxy=("cat",), connect_timeout=5))
            closing = [pool.submit(wire.close) for _ in range(4)]
            assert [it.exception() for it in closing] == [None] * 4
