"""Calibrates, measures each layer's harm, searches for a plan within the budget, and writes it."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory

from onnx import ModelProto

from arrayort.api.description import engine_of, interface_of
from arrayort.errors import Fail, blaming
from arrayort.graph.source import ModelSource, path_of
from arrayort.quantizer.assembly import with_sources
from arrayort.quantizer.calibration import Calibration
from arrayort.quantizer.feeds import Feeds, evenly
from arrayort.quantizer.forms import Forms
from arrayort.quantizer.layers import Layer, find_layers
from arrayort.quantizer.measuring import Error, Metric
from arrayort.quantizer.methods import FIXED, Method, cost, ladders, least_opset
from arrayort.quantizer.original import bodies, opset_of, scoped_nodes, with_fixed_weights
from arrayort.quantizer.report import LayerReport, QuantizationReport
from arrayort.quantizer.search import Choice, Plan, fewest_retreats, plan_after, retreats
from arrayort.quantizer.trials import Trials, on_cpu, shown
from arrayort.quantizer.upgrading import upgrade
from arrayort.samples import UsageError
from arrayort.samples.archives import check_destination
from arrayort.samples.given import ManyInputs, each_feed
from arrayort.storage.saving import write_model

# Each choice takes a run on each feed. So the harms get as many feeds as fit in about a minute's multiply-adds.
_WORK_FOR_HARMS = 3e12
_MOST_FEEDS_FOR_HARMS = 8


def write_within_budget(
    model: ModelSource,
    inputs: ManyInputs,
    path: str | os.PathLike[str],
    max_error: float,
    metric: Metric | None,
    method: str | None,
    exclude: Collection[str],
    progress: bool,
) -> QuantizationReport:
    path, source = Path(path), path_of(model)
    _check(max_error, metric, method)
    check_destination(path, [source] if source else [])
    with on_cpu(model) as reference, TemporaryDirectory(prefix="arrayort-") as scratch:
        stored, folder = engine_of(reference).stored, Path(scratch)
        data_files = [source.parent / location for location in stored.files] if source else []
        for written in (path, path.with_name(f"{path.name}.data")):
            check_destination(written, data_files)
        given = shown(each_feed(inputs, reference), progress, "reading the inputs")
        feeds = Feeds(given, interface_of(reference).inputs, folder)
        proto = with_fixed_weights(stored.proto(), feeds[0])
        layers, excluded = find_layers(proto, exclude)
        candidates = [layer for layer in layers if layer not in excluded]
        calibration = _calibrated(proto, candidates, feeds, progress)
        if not (methods := ladders(candidates, calibration, method)):
            raise Fail(f"nothing was written, as {_why_no_layers(proto, layers, candidates, method)}")
        upgrade(proto, max(least_opset(layer, each) for layer in methods for each in methods[layer]))
        trials = Trials(reference, proto, Forms(calibration, opset_of(proto)), feeds, metric, folder, progress)
        harms = _harms(trials, methods, calibration, feeds)
        order = retreats(methods, harms, partial(cost, calibration=calibration))
        found = fewest_retreats(len(order), lambda count: trials.error(plan_after(methods, order[:count])), max_error)
        if not (error := found.error.value) <= max_error:
            raise Fail(f"nothing was written: the least error reached is {error:.3g}, but max_error is {max_error:g}")
        plan = plan_after(methods, order[: found.retreats])
        with blaming(f"cannot write {path}"):
            write_model(trials.model(plan), path)
        with on_cpu(path) as quantized:
            seconds, size = trials.seconds(quantized), engine_of(quantized).stored.size
        return QuantizationReport(
            path=path,
            error=error,
            uncertainty=found.error.uncertainty,
            max_error=float(max_error),
            metric=None if metric is None else getattr(metric, "__name__", "metric"),
            calibration_feeds=len(feeds.calibrating),
            held_out_feeds=len(feeds.held_out),
            bytes_before=stored.size,
            bytes_after=size,
            seconds_before=seconds[0],
            seconds_after=seconds[1],
            layers=tuple(_layer_report(layer, plan, harms, layer in excluded) for layer in layers),
        )


def _check(max_error: object, metric: object, method: object) -> None:
    if not isinstance(max_error, Real) or not 0 <= float(max_error) < float("inf"):
        raise UsageError(f"max_error must be a number from 0 up, such as 0.02 for 2%, not {max_error!r}")
    if metric is not None and not callable(metric):
        raise TypeError(f"metric must be a function of (reference_outputs, outputs), not {metric!r}")
    if method is not None and method not in FIXED:
        raise UsageError(f"method must be one of {', '.join(FIXED)}, not {method!r}")


def _calibrated(proto: ModelProto, layers: Sequence[Layer], feeds: Feeds, progress: bool) -> Calibration:
    calibration = Calibration(layers)
    if layers:
        model, names = with_sources(proto, layers)
        distinct = list(dict.fromkeys(names.values()))
        with on_cpu(model) as session:
            for number in shown(feeds.calibrating, progress, "calibrating"):
                values = dict(zip(distinct, session.run(distinct, feeds[number]), strict=True))
                calibration.observe({layer: values[name] for layer, name in names.items()})
    return calibration


def _why_no_layers(proto: ModelProto, layers: Sequence[Layer], candidates: Sequence[Layer], method: str | None) -> str:
    if candidates:
        return f"no layer that ran on finite values has an operator that can take {method or 'fewer bits'}"
    if layers:
        return "all the layers are excluded"
    has_loops = any(bodies(node) and node.op_type != "If" for _, node in scoped_nodes(proto.graph))
    return (
        "the model has no product, convolution or lookup with enough float32 weights"
        + " outside the bodies of its loops" * has_loops
    )


def _harms(
    trials: Trials, methods: Mapping[Layer, Sequence[Method]], calibration: Calibration, feeds: Feeds
) -> dict[Choice, Error]:
    """Measured on calibration feeds, so that the held-out ones judge the plan but do not shape it.

    float16 does some thirty times less harm than 8 bits, so it is measured only where it is a layer's first method.
    """
    measured = {
        layer: [each[0], *(m for m in each[1:-1] if m is not Method.FLOAT16)] for layer, each in methods.items()
    }
    run = sum(cost(layer, each, calibration) for layer in measured for each in (*measured[layer], Method.FLOAT32))
    affordable = int(_WORK_FOR_HARMS / (run * sum(map(len, measured.values()))))
    count = min(max(affordable, 1), _MOST_FEEDS_FOR_HARMS, len(feeds.calibrating))
    return trials.harms(measured, [feeds.calibrating[place] for place in evenly(count, len(feeds.calibrating))])


def _layer_report(layer: Layer, plan: Plan, harms: Mapping[Choice, Error], is_excluded: bool) -> LayerReport:
    method, measured = plan.get(layer, Method.FLOAT32), [each for each in Method if (layer, each) in harms]
    tried = method if method in measured else measured[-1] if measured else None
    harm = None if tried is None else harms[layer, tried].value
    return LayerReport(layer.name, layer.op_type, layer.size, method.value, harm, tried and tried.value, is_excluded)
