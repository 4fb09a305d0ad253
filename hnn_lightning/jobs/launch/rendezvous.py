"""Barriers, heartbeats and failure reports among the ranks that torchrun or srun has started.

torch's collectives would block for many minutes on a rank that has died, and never identify it.
"""

import os
import socket
import time
from datetime import timedelta

import psutil
from torch import distributed

from hnn_lightning.errors import UserError

JOIN_TIMEOUT_SECONDS = 80  # the default of HNN_JOIN_SECONDS
HEARTBEAT_TIMEOUT_SECONDS = 30
CONNECT_TIMEOUT_SECONDS = 5  # for one attempt
DISCARD_PORT = 9


class Rendezvous:
    """This rank's connection to a key-value store on rank 0, which outlives the individual jobs."""

    def __init__(self, rank: int, world_size: int) -> None:
        self.rank = rank
        self.world_size = world_size
        self.fatal_error: str | None = None  # set once a rank is lost; no job can run after that
        self._join_timeout = float(os.environ.get("HNN_JOIN_SECONDS", JOIN_TIMEOUT_SECONDS))
        self._key_prefix = f"hnn/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
        self._round = 0  # the number of barriers so far
        self._host = os.environ["MASTER_ADDR"]
        self._port = int(os.environ["MASTER_PORT"])
        is_server = rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
        if not is_server:
            self._wait_for_server()
        timeout = timedelta(seconds=HEARTBEAT_TIMEOUT_SECONDS)
        store = distributed.TCPStore(
            self._host, self._port, None, is_server, timeout, wait_for_workers=False
        )
        self._store = distributed.PrefixStore(self._key_prefix, store)

    def wait_for_ranks(self) -> str:
        """Block until all ranks call this, and return a key prefix that is unique to this round.

        Raises:
            UserError: A rank did not arrive within the join timeout, or has been lost.
        """
        self._round += 1
        keys = [f"{self._round}/address/{rank}" for rank in range(self.world_size)]
        deadline = time.monotonic() + self._join_timeout
        try:
            if not self.fatal_error:
                self._store.set(keys[self.rank], _find_local_address(self._host))
            while not (self.fatal_error or self._store.check(keys)):
                time.sleep(0.02)
                if time.monotonic() > deadline:
                    absent = [rank for rank, key in enumerate(keys) if not self._store.check([key])]
                    self.fatal_error = self._describe_join_timeout(absent) if absent else None
            if not self.fatal_error and self._round == 1:
                _set_gloo_interface(self._host, self._store.get(keys[-1]).decode())
        except RuntimeError:  # the store has exited with rank 0
            self.fatal_error = self._describe_lost_rank(0)
        if self.fatal_error:
            raise UserError(self.fatal_error)
        self._heartbeat_count = -1
        self._heartbeat_time = time.monotonic()
        return f"{self._key_prefix}/{self._round}"

    def poll_failure(self, local_error: str | None = None) -> str | None:
        """Send a heartbeat, report any `local_error`, and return this round's first error.

        Call this at least every few seconds while a job runs.
        """
        key = f"{self._round}/failure"
        try:
            self._exchange_heartbeats()
            if local_error:
                self._store.compare_set(key, "", local_error)
            if self.fatal_error:
                return self.fatal_error
            return self._store.get(key).decode() if self._store.check([key]) else None
        except RuntimeError:
            self.fatal_error = self._describe_lost_rank(0)
            return self.fatal_error

    def mark_done(self) -> None:
        """Record that this rank has ended its part of the job, and suspends its heartbeats."""
        try:
            self._store.set(f"{self._round}/done/{self.rank}", "")
        except RuntimeError:
            self.fatal_error = self._describe_lost_rank(0)

    def _exchange_heartbeats(self) -> None:
        """Increment this rank's counter and check the next rank's, so that they form a ring."""
        next_rank = (self.rank + 1) % self.world_size
        self._store.add(f"heartbeats/{self.rank}", 1)
        heartbeat_count = self._store.add(f"heartbeats/{next_rank}", 0)
        if heartbeat_count != self._heartbeat_count:
            self._heartbeat_count = heartbeat_count
            self._heartbeat_time = time.monotonic()
        elif time.monotonic() - self._heartbeat_time > HEARTBEAT_TIMEOUT_SECONDS:
            is_done = self._store.check([f"{self._round}/done/{next_rank}"])
            if not is_done:
                self._store.compare_set("fatal_error", "", self._describe_lost_rank(next_rank))
        if self._store.check(["fatal_error"]):
            self.fatal_error = self._store.get("fatal_error").decode()

    def _wait_for_server(self) -> None:
        deadline = time.monotonic() + self._join_timeout
        while time.monotonic() < deadline:
            try:
                socket.create_connection((self._host, self._port), CONNECT_TIMEOUT_SECONDS).close()
                return
            except OSError:
                time.sleep(0.2)
        raise UserError(self._describe_join_timeout([0]))

    def _describe_join_timeout(self, absent_ranks: list[int]) -> str:
        return (
            f"process {', '.join(map(str, absent_ranks))} of {self.world_size} did not join at "
            f"{self._host}:{self._port} within {self._join_timeout:.0f} s: it was killed, "
            "or cannot be reached; HNN_JOIN_SECONDS sets this timeout"
        )

    def _describe_lost_rank(self, rank: int) -> str:
        return (
            f"process {rank} of {self.world_size} was lost: it was killed, or its node has failed"
        )


def open_store(key_prefix: str) -> distributed.Store:
    """Return a new connection, for a worker process, to the keys of one round."""
    store = distributed.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    return distributed.PrefixStore(key_prefix, store)


def _find_local_address(remote_host: str) -> str:
    """Return the source address of the route to `remote_host`. No packet is sent."""
    family, *_, address = socket.getaddrinfo(remote_host, DISCARD_PORT, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)
        return probe.getsockname()[0]


def _set_gloo_interface(master_host: str, last_rank_address: str) -> None:
    """By default Gloo resolves the host name, which often gives a loopback address."""
    address = _find_local_address(master_host)
    if address.startswith("127."):  # this is the master's machine
        address = _find_local_address(last_rank_address)
    if interface := find_interface(address):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


def find_interface(address: str) -> str | None:
    """Return the name of the network interface that has this IPv4 address, or None."""
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.family == socket.AF_INET and entry.address == address for entry in entries):
            return interface
    return None
