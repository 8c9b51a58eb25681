"""What it means for a build that one of its processes has connected to a server."""

from __future__ import annotations

import os
import socket
import struct
from ipaddress import ip_address
from typing import NamedTuple

# glibc asks these for the names of users and hosts.
_NAME_SERVICES = ("/run/nscd/", "/var/run/nscd/", "/run/systemd/", "/var/lib/sss/", "/dev/log")


class Server(NamedTuple):
    why_uncacheable: str  # completes "the last build ..."
    is_on_this_machine: bool


class Sockets:
    """Those of one step, or of the rest of a run. Each `address` is a `struct sockaddr`."""

    def __init__(self) -> None:
        self._bound: set[bytes] = set()

    def bind(self, address: bytes) -> None:
        self._bound.add(_name_in(address))

    def server_at(self, address: bytes) -> Server | None:
        """None for one of its own, and for one whose answers are no input."""
        family, name = _family_of(address), _name_in(address)
        if family in (socket.AF_INET, socket.AF_INET6):
            host = address[4:8] if family == socket.AF_INET else address[8:24]
            return Server("used the network", ip_address(host).is_loopback or not any(host))
        if family != socket.AF_UNIX or name in self._bound:
            return None
        path = os.fsdecode(name).replace("\0", "@")
        if path.startswith(_NAME_SERVICES):
            return None
        return Server(f"used the server at {path}", is_on_this_machine=True)


def _family_of(address: bytes) -> int:
    return struct.unpack_from("H", address)[0] if len(address) >= 2 else socket.AF_UNSPEC


def _name_in(address: bytes) -> bytes:
    """A path ends at its first zero. An abstract name starts with one."""
    name = address[2:].rstrip(b"\0")
    return name if name.startswith(b"\0") else name.partition(b"\0")[0]
