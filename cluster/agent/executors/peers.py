"""Whose process is at the other end of a loopback connection. Executors send no credentials, so the kernel is asked."""

import socket
import struct
import sys
from pathlib import Path

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHHII")
_ANSWER = struct.Struct("=4x2x2s44x12xII")  # of an inet_diag_msg: the remote port, the uid and the inode
_ANY = b"\xff" * 4  # state, or half a cookie


def uid_of(peer: Address, own: Address) -> int | None:
    """None once the peer has closed its socket, which then has no inode and would pass for root's."""
    try:
        uid, inode = _by_netlink(peer, own)
    except OSError:  # the socket has gone, or this kernel does not answer such questions
        uid, inode = _by_listing(peer, own)
    return uid if inode else None


def _by_netlink(peer: Address, own: Address) -> tuple[int, int]:
    hosts = socket.inet_aton(peer[0]), socket.inet_aton(own[0])
    question = struct.pack(
        "!BB2x4sHH16s16s4x8s", socket.AF_INET, socket.IPPROTO_TCP, _ANY, peer[1], own[1], *hosts, _ANY * 2
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(question), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0) + question)
        answer = kernel.recv(4096)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        raise OSError("no such socket")
    port, uid, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    return (uid, inode) if int.from_bytes(port) == own[1] else (0, 0)  # else it found one that listens there


def _by_listing(peer: Address, own: Address) -> tuple[int, int]:
    for table, prefix in ((Path("/proc/net/tcp"), b""), (Path("/proc/net/tcp6"), bytes(10) + b"\xff\xff")):
        wanted = [_as_listed(prefix + socket.inet_aton(host), port) for host, port in (peer, own)]
        for fields in map(str.split, table.read_text().splitlines() if table.exists() else ()):
            if fields[1:3] == wanted:
                return int(fields[7]), int(fields[9])
    return 0, 0


def _as_listed(host: bytes, port: int) -> str:
    words = (int.from_bytes(host[at : at + 4], sys.byteorder) for at in range(0, len(host), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
