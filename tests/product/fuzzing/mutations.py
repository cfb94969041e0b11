"""Ways to damage a model or its feeds. Each takes a random generator, and changes its arguments in place."""

from math import prod

import numpy as np
from onnx import AttributeProto, TensorProto, defs, helper, numpy_helper

_INTEGERS = [0, 0, 1, -1, -1, 2, -2, 3, 5, -7, 64, 1000, 2**31 - 1, 2**31, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63)]
_FLOATS = [0.0, -1.0, 0.5, 1e-30, 1e6, 1e12, 3e38, np.inf, -np.inf, np.nan]
_DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
_WORDS = [b"", b"NOTSET", b"SAME_UPPER", b"VALID", b"linear", b"none", b"Relu", b"\xff", b"%s{}'\n"]
_OPERATORS = sorted({schema.name for schema in defs.get_all_schemas()})


def _graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _nodes(model):
    return [node for top in (model.graph, *model.functions) for graph in _graphs(top) for node in graph.node]


def _pick(random, items):
    items = list(items)
    return random.sample(items, min(len(items), 1))


def _edit_list(random, items, draw):
    """Replaces, adds or drops an item of a repeated field, or replaces or drops them all."""
    edited, at = list(items), random.randrange(len(items) + 1)
    match random.randrange(8):
        case 0:
            edited.insert(at, draw())
        case 1:
            edited[at - 1 : at or None] = []
        case 2:
            edited = [draw()] * random.choice([0, len(edited)])
        case _:
            edited[at - 1 : at or None] = [draw()]
    items[:] = edited


def _changed_array(random, x):
    shape = list(x.shape)
    match random.randrange(4):
        case 0 | 1 if x.size and not x.dtype.hasobject:
            x, number = x.copy(), random.choice(_INTEGERS if "int" in x.dtype.name else _FLOATS)
            x.reshape(-1)[random.choice([random.randrange(x.size), slice(None)])] = np.array(number).astype(x.dtype)
            return x
        case 2 if x.ndim and random.random() < 0.5:
            return np.flip(np.asfortranarray(x))
        case 3 if x.dtype.kind in "biuf" and random.random() < 0.3:
            return x.astype(random.choice(_DTYPES))
    _edit_list(random, shape, lambda: random.choice([0, 0, 1, 1, 2, 3, 7, 33]))
    if shape and random.random() < 0.1:  # Long enough that its square is too much.
        shape[random.randrange(len(shape))] = 15_000
    shape = shape if prod(shape) < 500_000 else [15_000]
    return np.resize(x if x.size else np.full(1, "" if x.dtype.hasobject else 0, x.dtype), shape)


def change_feed(random, model, feeds):
    """The declaration goes too, so that the feed reaches the kernels."""
    for info in _pick(random, (info for info in model.graph.input if isinstance(feeds.get(info.name), np.ndarray))):
        x = feeds[info.name] = _changed_array(random, feeds[info.name])
        shape = random.choice([None, None, [None] * x.ndim, x.shape])
        info.type.CopyFrom(helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), shape))


def change_weight(random, model, feeds):
    tensors = [a.t for node in _nodes(model) for a in node.attribute if a.HasField("t")]
    for tensor in _pick(random, [*model.graph.initializer, *tensors]):
        tensor.CopyFrom(numpy_helper.from_array(_changed_array(random, numpy_helper.to_array(tensor)), tensor.name))


def change_attribute(random, model, feeds):
    for attribute in _pick(random, (a for node in _nodes(model) for a in node.attribute)):
        attribute.i, attribute.f, attribute.s = map(random.choice, (_INTEGERS, _FLOATS, _WORDS))
        for items, choices in (attribute.ints, _INTEGERS), (attribute.floats, _FLOATS), (attribute.strings, _WORDS):
            _edit_list(random, items, lambda choices=choices: random.choice(choices))
        if random.random() < 0.1:
            attribute.type = random.choice(AttributeProto.AttributeType.values())


def add_or_drop_attribute(random, model, feeds):
    for node in _pick(random, _nodes(model)):
        if node.attribute and random.random() < 0.5:
            del node.attribute[random.randrange(len(node.attribute))]
        elif defs.has(node.op_type, node.domain):
            for name, formal in _pick(random, sorted(defs.get_schema(node.op_type, node.domain).attributes.items())):
                numbers = random.choices(_INTEGERS, k=random.choice([1, 2, 4]))
                node.attribute.add(name=name, type=formal.type.value, i=numbers[0], ints=numbers)


def rewire(random, model, feeds):
    names = ["", "", *feeds, *(name for node in _nodes(model) for name in (*node.input, *node.output))]
    for node in _pick(random, _nodes(model)):
        if random.random() < 0.7:
            _edit_list(random, node.input, lambda: random.choice(names))
        else:
            _edit_list(random, node.output, lambda: random.choice(["", "new", "newer"]))


def change_operator(random, model, feeds):
    for node in _pick(random, _nodes(model)):
        if random.random() < 0.5:
            node.op_type = random.choice(_OPERATORS)
            del node.attribute[:]
        else:
            random.choice(model.opset_import).version = random.choice([*range(-1, 31), 2**40])


def change_declaration(random, model, feeds):
    graph = random.choice(list(_graphs(model.graph)))
    for infos in _pick(random, filter(None, (graph.input, graph.output))):
        at, element_type = random.randrange(len(infos)), random.choice(TensorProto.DataType.values())
        shape = random.choices(_INTEGERS, k=random.choice([0, 1, 2, 4, 70]))
        if random.random() < 0.3:
            del infos[at]
        else:
            element_type = random.choice([element_type, infos[at].type.tensor_type.elem_type])
            infos[at].type.CopyFrom(helper.make_tensor_type_proto(element_type, shape))


def damage_tensor(random, model, feeds):
    for tensor in _pick(random, model.graph.initializer):
        if random.random() < 0.5:
            _edit_list(random, tensor.dims, lambda: random.choice(_INTEGERS))
        else:
            tensor.data_type = random.randrange(30)


def mutated(random, model, feeds):
    """The bytes of the damaged model. Changes that leave its tensors readable come first."""
    gentle = [change_feed] * 4 + [change_weight, change_attribute] * 3 + [add_or_drop_attribute, rewire]
    if random.random() < 0.75:
        for mutation in random.choices(gentle, k=random.randint(1, 3)):
            mutation(random, model, feeds)
    elif random.random() < 0.6:
        random.choice([change_operator, change_operator, change_declaration, damage_tensor])(random, model, feeds)
    else:
        data = bytearray(model.SerializeToString())
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(data))
            data[at : at + random.choice([1, 1, 1, 1, 0, 4])] = random.randbytes(1)
        return bytes(data)
    return model.SerializeToString()
