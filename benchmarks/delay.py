"""A loopback TCP relay that adds a round-trip time. As a script: UPSTREAM_PORT MILLISECONDS; it prints its own port."""

import asyncio
import sys
from contextlib import suppress


async def serve(upstream_port, one_way):
    loop = asyncio.get_running_loop()

    async def carry(source, sink):
        with suppress(ConnectionError):
            while data := await source.read(256 * 1024):
                loop.call_later(one_way, _deliver, sink, data)
        loop.call_later(one_way + 0.001, sink.close)

    async def accept(from_client, to_client):
        await asyncio.sleep(2 * one_way)  # what TCP's handshake would cost
        from_server, to_server = await asyncio.open_connection("127.0.0.1", upstream_port)
        await asyncio.gather(carry(from_client, to_server), carry(from_server, to_client))

    listener = await asyncio.start_server(accept, "127.0.0.1", backlog=256, port=0)
    print(listener.sockets[0].getsockname()[1], flush=True)
    await loop.run_in_executor(None, sys.stdin.read)  # ends with the benchmark, however that ends


def _deliver(sink, data):
    if not sink.is_closing():
        sink.write(data)


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), float(sys.argv[2]) / 2000))
