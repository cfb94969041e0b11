"""Branches, loops, sequences and optionals. Most need a few other nodes to give them work."""

from bench.operators.case import case, composite
from bench.operators.inputs import fed, floats, weights
from bench.operators.sizes import TOKENS

_X = floats(*TOKENS)
_PAIR = "pair = SequenceConstruct(x, z)"

_IF = """y = If(choice) <
    then_branch = positive () => (a) { a = Relu(x) }, else_branch = negative () => (b) { b = Neg(x) }>"""
_RECURRENCE = """y = Loop(count, , state) <
    body = step (int64 i, bool go, float[8,256] h) => (bool again, float[8,256] next) {
        again = Identity(go)  product = MatMul(h, w)  next = Tanh(product) }>"""
_SLICING = """y = Loop(count, , total) <
    body = step (int64 i, bool go, float[1,768] sum) => (bool again, float[1,768] next) {
        again = Identity(go)  start = Unsqueeze(i, zero)  end = Add(start, one)  row = Slice(x, start, end, zero)
        squashed = Tanh(row)  next = Add(sum, squashed) }>"""
_SCAN = """last, y = Scan(state, x) <num_scan_inputs = 1,
    body = step (float[8,256] h, float[8,256] row) => (float[8,256] next, float[8,256] out) {
        product = MatMul(h, w)  sum = Add(product, row)  next = Tanh(sum)  out = Identity(next) }>"""

CASES = [
    composite("If", _X.label, _IF, choice=fed(True), x=_X),
    composite("Loop", "of 100 products", _RECURRENCE, count=fed(100), state=floats(8, 256), w=weights(256, 256)),
    composite(
        "Loop",
        "of 200 slices by its counter",
        _SLICING,
        count=fed(200),
        total=floats(1, 768),
        x=floats(200, 768),
        zero=[0],
        one=[1],
    ),
    composite("Scan", "of 100 products", _SCAN, state=floats(8, 256), x=floats(100, 8, 256), w=weights(256, 256)),
    case("SequenceConstruct", _X, _X),
    *(case("SplitToSequence", _X, axis=axis) for axis in (0, 1)),
    composite("SequenceAt", _X.label, f"{_PAIR} y = SequenceAt(pair, place)", x=_X, z=_X, place=fed(1)),
    composite("SequenceErase", _X.label, f"{_PAIR} y = SequenceErase(pair, place)", x=_X, z=_X, place=fed(0)),
    composite("SequenceInsert", _X.label, f"{_PAIR} y = SequenceInsert(pair, x, place)", x=_X, z=_X, place=fed(1)),
    composite("SequenceLength", _X.label, f"{_PAIR} y = SequenceLength(pair)", x=_X, z=_X),
    composite("SequenceEmpty", _X.label, "empty = SequenceEmpty() y = SequenceInsert(empty, x)", x=_X),
    *(
        composite(
            "ConcatFromSequence",
            f"{_X.label} axis={axis}",
            f"{_PAIR} y = ConcatFromSequence<axis = {axis}>(pair)",
            x=_X,
            z=_X,
        )
        for axis in (0, 2)
    ),
    case("Optional", _X),
    composite("OptionalGetElement", _X.label, "maybe = Optional(x) y = OptionalGetElement(maybe)", x=_X),
    composite("OptionalHasElement", _X.label, "maybe = Optional(x) y = OptionalHasElement(maybe)", x=_X),
]
