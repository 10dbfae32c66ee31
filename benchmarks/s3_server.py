"""An S3 server on loopback, which the tests use too, and a proxy that makes it seem far away."""

import asyncio
import json
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

ACCOUNTS = {"writer": ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}
SECRET = "dummy-secret"
SERVER = (
    "server -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none"
    " -master.volumeSizeLimitMB=64 -volume.max=50 -volume.preStopSeconds=0"
    " -s3 -s3.port.iceberg=0 -s3.iam=false"
)


def free_ports(names):
    with ExitStack() as held:
        servers = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        return {name: server.getsockname()[1] for name, server in servers.items()}


def wait_for(server, action):
    for _ in range(600):
        if server.poll() is not None:
            raise RuntimeError("SeaweedFS stopped")
        try:
            return action().close()
        except OSError:
            time.sleep(0.1)
    raise RuntimeError("SeaweedFS did not start")


@contextmanager
def seaweedfs():
    """The port of a SeaweedFS server with the bucket `team`."""
    services = ("master", "volume", "filer", "s3")
    ports = free_ports([f"{service}.{port}" for service in services for port in ("port", "port.grpc")])
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": SECRET}], "actions": actions}
        for name, actions in ACCOUNTS.items()
    ]
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are too deep for a socket's name
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        paths = {"dir": "", "s3.config": "s3.json", "s3.localSocket": "s.sock", "filer.localSocket": "f.sock"}
        options = ports | {name: Path(folder, file) for name, file in paths.items()}
        command = ["weed", *SERVER.split(), *(f"-{name}={value}" for name, value in options.items())]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT) as server:
            try:
                bucket = Request(f"http://127.0.0.1:{ports['filer.port']}/buckets/team/", method="POST")
                wait_for(server, lambda: build_opener(ProxyHandler({})).open(bucket))
                wait_for(server, lambda: socket.create_connection(("127.0.0.1", ports["s3.port"])))
                yield ports["s3.port"]
            finally:
                server.kill()


def account(port):
    """The variables with which a command writes to the server at a port."""
    endpoints = dict.fromkeys(["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"], f"http://127.0.0.1:{port}")
    keys = {"AWS_ACCESS_KEY_ID": "writer", "AWS_SECRET_ACCESS_KEY": SECRET}
    return endpoints | keys | {"NO_PROXY": "127.0.0.1"}


@contextmanager
def delayed(port, seconds):
    """The port of a proxy to another, at which every answer starts so much later. Bandwidth is not limited."""

    async def relay(reader, writer, on_data):
        with suppress(ConnectionError):
            while data := await reader.read(2**20):
                await on_data()
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connect(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        asked = asyncio.Event()

        async def on_request():
            asked.set()

        async def on_answer():
            if asked.is_set():
                asked.clear()
                await asyncio.sleep(seconds)

        await asyncio.gather(relay(from_client, to_server, on_request), relay(from_server, to_client, on_answer))

    async def serve():
        async with await asyncio.start_server(connect, sock=listener):
            await asyncio.to_thread(stop.wait)

    listener, stop = socket.create_server(("127.0.0.1", 0)), threading.Event()
    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
    try:
        yield listener.getsockname()[1]
    finally:
        stop.set()
