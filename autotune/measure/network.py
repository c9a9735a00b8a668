"""This host's own addresses and ports."""

import socket


def free_port(host: str = "127.0.0.1") -> int:
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return int(probe.getsockname()[1])


def interface_with(address: str) -> str | None:
    import psutil

    address = "127.0.0.1" if address.startswith("127.") else address
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, own in interfaces if any(each.address == address for each in own)), None)


def address_towards(host: str) -> str:
    """The address by which `host` would know this one. Nothing is sent."""
    family, kind, _, _, target = socket.getaddrinfo(host.strip("[]"), 1, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(target)
        return str(probe.getsockname()[0])


def address_of(host: str) -> str:
    return str(socket.getaddrinfo(host, None, socket.AF_INET6 if ":" in host else socket.AF_INET)[0][4][0])


def outward_addresses() -> list[str]:
    """This host's IPv4 addresses, but for loopback."""
    import psutil

    own = [each for addresses in psutil.net_if_addrs().values() for each in addresses]
    return [
        each.address for each in own if each.family == socket.AF_INET and not each.address.startswith("127.")
    ]
