"""What the tests of the firewall share."""

from typing import Any, Callable, TypeVar

from .postern import Postern, Result
from .topology import OUTSIDE_PREFIXES, Topology

SETTINGS = {
    "listen.proxy": ["0.0.0.0:3128", "[::]:3128"],
    "listen.transparent": ["0.0.0.0:3129", "[::]:3129"],
    "listen.dns": ["0.0.0.0:3153", "[::]:3153"],
    "guard.exempt": ["127.0.0.0/8", *OUTSIDE_PREFIXES],
}

Origin = TypeVar("Origin", bound=Any)


def up(postern: Postern, *patterns: str, status: int = 0) -> Result:
    flags = [word for pattern in patterns or ["g*"] for word in ("--interface", pattern)]
    return postern.ctl("firewall", "up", *flags, status=status)


def serve(world: Topology, kind: Callable[..., Origin], *arguments: Any) -> Origin:
    with world.outside.inside():
        origin = kind(*arguments)
    world.cleanup.callback(origin.close)
    return origin
