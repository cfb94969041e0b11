"""A provider library whose options plant a fault. Without them it runs each operator's definition.

wrong=NODE    that node's results are 2% too large
merged=NODE   the same, but only if the optimiser has fused it with others
fused=A+B     the two nodes become one kernel, whose results are 2% too large, if nothing else needs A's result
grouped=A+B   the same, even if something does
rounding=N    every float result is N units in the last place too large
crash=NODE    its kernel raises EPFail
short=NODE    its results lack their last column
nudged=NODE   its first input is four units in the last place too large, but for the largest element
only=OP       it takes no other operator
"""

from dataclasses import replace
from functools import partial

import numpy as np

from arrayort.eps import (
    Claim,
    EpFactory,
    ExecutionProvider,
    NumPyModule,
    claim_definition,
    definition_kernel,
    group_kernel,
)
from arrayort.errors import EPFail

XP = NumPyModule()


def scaled(claim, factor):
    def build():
        kernel = claim.compile()
        return lambda *inputs, **bodies: [
            np.asarray(y * factor, y.dtype) if isinstance(y, np.ndarray) and y.dtype.kind == "f" else y
            for y in kernel(*inputs, **bodies)
        ]

    return replace(claim, compile=build)


def shortened(build):
    kernel = build()
    return lambda *inputs: [y[..., :-1] for y in kernel(*inputs)]


def nudged(build):
    kernel = build()
    return lambda x, *others, **bodies: kernel(np.where(x < x.max(), x * np.float32(1 + 2**-21), x), *others, **bodies)


def crash(*inputs):
    raise EPFail("the device is lost")


class Planted(ExecutionProvider):
    def __init__(self, options):
        self.options = options

    def capability(self, offer):
        names = (self.options.get("fused") or self.options.get("grouped", "")).split("+")
        pair = [node for node in offer.nodes if node.origins[-1].name in names]
        inputs, outputs = offer.boundary(pair)
        if len(pair) == 2 and pair[0] in pair[1].producers and ("grouped" in self.options or len(outputs) == 1):
            build = partial(group_kernel, pair, inputs, outputs, partial(definition_kernel, xp=XP))
            yield scaled(Claim(pair, inputs, outputs, build, "pair"), 1.02)
        else:
            pair = []
        for node in (node for node in offer.nodes if node not in pair):
            origins, claim = {origin.name for origin in node.origins}, claim_definition(node, XP)
            if self.options.get("only", node.op_type) != node.op_type:
                offer.decline(node, f"it has only {self.options['only']}")
            elif self.options.get("crash") in origins:
                yield replace(claim, compile=lambda: crash)
            elif self.options.get("nudged") in origins:
                yield replace(claim, compile=partial(nudged, claim.compile))
            elif self.options.get("short") in origins:
                yield replace(claim, compile=partial(shortened, claim.compile))
            elif self.options.get("wrong") in origins or (self.options.get("merged") in origins and len(origins) > 1):
                yield scaled(claim, 1.02)
            else:
                yield scaled(claim, 1 + int(self.options.get("rounding", 0)) * 2.0**-23)


class Factory(EpFactory):
    name = "Planted"

    def get_supported_devices(self, hardware_devices):
        return hardware_devices[:1]

    def create_provider(self, devices, options):
        return Planted(options)


def create_ep_factories(registration_name):
    return [Factory()]
