"""Generators for the operators on images, signals and sequences."""

from math import prod

import numpy as np

from tests.ops.generated.draws import call, generates


def sliding(d, rank, may_be_automatic=True):
    """Spatial sizes and attributes. ONNX Runtime's automatic pads ignore dilation, and can be negative."""
    kernel = d.each(rank, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": [d.randint(1, size) for size in kernel]}
    if may_be_automatic and d.random() < 0.3:
        return d.each(rank, 3, 7), attributes | {"auto_pad": d.one_of("SAME_UPPER SAME_LOWER VALID")}
    pads = [d.randrange(size) for size in 2 * kernel]
    return d.each(rank, 5, 8), attributes | {"pads": pads, "dilations": d.each(rank, 1, 2), "ceil_mode": d.flag()}


def filtering(d, transposed=False):
    group, (channels, filters), (sizes, attributes) = d.randint(1, 2), d.each(2, 1, 3), sliding(d, d.randint(1, 3))
    leading = (group * channels, filters) if transposed else (group * filters, channels)
    x, w = d.values(d.randint(1, 2), group * channels, *sizes), d.values(*leading, *attributes["kernel_shape"])
    return x, w, d.maybe(d.values(group * filters)), attributes | {"group": group}


@generates("Conv ConvTranspose")
def conv(d):
    x, w, bias, attributes = filtering(d, transposed=d.has("output_padding"))
    extra = [d.randrange(stride) for stride in attributes["strides"]] if "pads" in attributes else None
    return call(x / 4, w / 4, bias, output_padding=extra, **attributes)


@generates("ConvInteger")
def conv_integer(d):
    x, w, _, attributes = filtering(d)
    return call(x * 9, w * 9, d.maybe(d.values()), d.maybe(d.values()), **attributes)


@generates("QLinearConv")
def qlinear_conv(d):
    x, w, bias, attributes = filtering(d)
    w_scale = 2 ** np.floor(d.values(*d.choice([(), w.shape[:1]]), high=0))
    return call(x * 4, 0.5, d.values(), w * 4, w_scale, d.values(), 1.0, d.values(), bias, **attributes)


@generates("AveragePool LpPool MaxPool")
def pool(d):
    sizes, attributes = sliding(d, d.randint(1, 3))
    flags = {"count_include_pad": d.flag(), "storage_order": d.flag(), "p": d.randint(1, 3)}
    if attributes.get("ceil_mode") and max(attributes["dilations"]) > 1:
        flags["count_include_pad"] = 0  # onnx's test cases and ONNX Runtime count such an overhang differently.
    return call(d.values(*d.each(2, 1, 3), *sizes), outputs=d.randint(1, 2), **flags, **attributes)


@generates("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def global_pool(d):
    return call(d.tensor(3, 5, empty=False), p=d.randint(1, 3))


@generates("MaxUnpool")
def max_unpool(d):
    return call(
        d.values(1, 2, 2, 2), np.reshape(d.sample(range(32), 8), (1, 2, 2, 2)), kernel_shape=[2, 2], strides=[2, 2]
    )


@generates("Col2Im")
def col2im(d):
    sizes, a = sliding(d, 2, may_be_automatic=False)
    spans = (np.array(a["kernel_shape"]) - 1) * a["dilations"] + 1
    counts = (np.add(a["pads"][:2], a["pads"][2:]) + sizes - spans) // a["strides"] + 1
    return call(d.values(2, 2 * prod(a["kernel_shape"]), prod(counts)), sizes, a["kernel_shape"], **a)


@generates("DeformConv")
def deform_conv(d):
    offsets, mask = d.values(1, 8, 3, 3, low=-2, high=2), d.maybe(d.values(1, 4, 3, 3, low=0, high=1))
    return call(d.values(1, 2, 4, 4) / 4, d.values(3, 2, 2, 2) / 4, offsets, d.maybe(d.values(3)), mask)


@generates("Resize Upsample")
def resize(d):
    is_float = d.dtype().kind == "f" or d.dtype().name == "bfloat16"
    x, mode = d.values(1, 2, *d.each(2, 2, 5)), d.one_of("nearest linear" if is_float else "nearest")
    scales = [1.0, 1.0, *(d.choice([1.0, 2.0, 4.0] + [0.5] * (d.schema.name == "Resize")) for _ in range(2))]
    target = {"sizes": [1, 2, *d.each(2, 1, 9)]} if d.opset >= 13 and d.flag() else {"roi": [], "scales": scales}
    transformation = d.one_of("half_pixel pytorch_half_pixel asymmetric" + " align_corners" * (mode == "linear"))
    return call(
        x,
        **target,
        mode=d.choice([mode, "cubic"]) if is_float and d.opset >= 11 else mode,
        coordinate_transformation_mode=transformation,
        nearest_mode=d.one_of("round_prefer_floor round_prefer_ceil floor ceil"),
    )


@generates("GridSample")
def grid_sample(d):
    mode = d.one_of("nearest linear cubic" if d.opset >= 20 else "nearest bilinear bicubic")
    mode = "nearest" if d.dtype().kind in "bO" else mode
    grid, padding = d.numbers.uniform(-1, 1, (2, 3, 2, 2)), d.one_of("zeros border reflection")
    return call(d.values(2, 2, *d.each(2, 2, 5)), grid, mode=mode, padding_mode=padding, align_corners=d.flag())


@generates("AffineGrid")
def affine_grid(d):
    rank = d.randint(2, 3)
    return call(d.values(2, rank, rank + 1), [2, 1, *d.each(rank, 2, 4)], align_corners=d.flag())


def boxes(d, *shape):
    corners = d.values(*shape, 2, low=0, high=3)
    return np.concatenate([corners, corners + d.values(*shape, 2, low=1, high=3)], -1)


@generates("RoiAlign")
def roi_align(d):
    sampling = {"output_height": d.randint(1, 3), "output_width": d.randint(1, 3), "sampling_ratio": d.randint(0, 2)}
    transformation = d.one_of("half_pixel output_half_pixel")
    inputs = d.values(2, 2, 6, 6), boxes(d, 3), d.each(3, 0, 1)
    return call(*inputs, spatial_scale=d.maybe(0.5), coordinate_transformation_mode=transformation, **sampling)


@generates("MaxRoiPool")
def max_roi_pool(d):
    return call(d.values(2, 2, 7, 7), np.column_stack([d.each(3, 0, 1), boxes(d, 3)]), pooled_shape=d.each(2, 1, 2))


@generates("NonMaxSuppression")
def non_max_suppression(d):
    limits = [d.randint(0, 4)], d.maybe([d.random()]), d.maybe([d.random()])
    return call(boxes(d, 2, 6), d.numbers.random((2, 2, 6)), *limits, center_point_box=d.flag())


@generates("BlackmanWindow HammingWindow HannWindow")
def window(d):
    return call(d.randint(2, 9), periodic=d.flag())


@generates("DFT")
def dft(d):
    x = d.values(2, *d.each(2, 1, 6), d.randint(1, 2))
    return call(x, d.maybe(d.randint(2, 8)), axis=d.randint(1, 2), inverse=d.flag())


@generates("STFT")
def stft(d):
    length = d.randint(2, 6)
    return call(d.values(2, 12, 1), d.randint(1, 3), d.maybe(d.values(length)), length, onesided=d.flag())


@generates("MelWeightMatrix")
def mel_weight_matrix(d):
    return call(d.randint(1, 6), d.choice([16, 64]), 8000, d.randint(0, 200), d.randint(2000, 3900))


@generates("RNN GRU LSTM")
def recurrent(d):
    (steps, batch, width, hidden), direction = d.each(4, 1, 3), d.one_of("forward reverse bidirectional")
    ways, rows = 1 + (direction == "bidirectional"), hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[d.schema.name]
    shapes = {"B": [2 * rows], "initial_h": [batch, hidden], "initial_c": [batch, hidden], "P": [3 * hidden]}
    return call(
        d.values(steps, batch, width),
        d.values(ways, rows, width) / 4,
        d.values(ways, rows, hidden) / 4,
        **{name: d.maybe(d.values(ways, *shape) / 4) for name, shape in shapes.items()},
        sequence_lens=d.maybe(d.each(batch, 1, steps)),
        hidden_size=hidden,
        direction=direction,
        linear_before_reset=d.flag(),
        outputs=3,
    )


@generates("Attention")
def attention(d):
    groups, (queries, keys) = d.randint(1, 2), d.each(2, 1, 4)
    inputs = d.values(2, 2 * groups, queries, 4) / 4, d.values(2, 2, keys, 4) / 4, d.values(2, 2, keys, 3)
    return call(*inputs, is_causal=d.flag(), scale=d.maybe(0.25), softcap=d.maybe(2.0))


@generates("RotaryEmbedding")
def rotary_embedding(d):
    caches = (d.values(5, 2, low=-1, high=1) for _ in range(2))
    return call(d.values(2, 2, 3, 4), *caches, d.numbers.integers(5, size=(2, 3)), interleaved=d.flag())
