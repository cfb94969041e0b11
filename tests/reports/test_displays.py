"""Sessions, explanations and profiles as text and as HTML."""

import json
from html.parser import HTMLParser

import pytest

import arrayort
from arrayort import Profile
from arrayort.reports import html, text
from tests.eps.lab import CPU, Lab, open_session, taking
from tests.support import build, floats, node, onnxruntime, session

pytestmark = pytest.mark.usefixtures("private_registries")

HOSTILE = "\"'></td></svg></style><script>alert(1)</script><img src=x onerror=alert(1)>&amp;\x1b[2J\u202e$x$"
TAGS = {"div", "style", "span", "details", "summary", "table", "thead", "tbody", "tr", "th", "td"}
DRAWING = {"svg", "g", "rect", "text", "title"}


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.elements, self.open, self.texts = [], [], []
        self.feed(shown._repr_html_())
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.texts.append(data)


def event(name, micros, **details):
    return {"cat": "Node", "name": f"{name}_kernel_time", "ph": "X", "dur": micros, "args": details}


@pytest.mark.quick
def test_names_stay_text_everywhere():
    feeds = {HOSTILE: floats(2)}
    model = build([node("Abs", [HOSTILE], [f"{HOSTILE}!"], HOSTILE)], feeds)
    model.graph.name = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    refusing = Lab(lambda offer, devices: offer.decline(offer.nodes[0], HOSTILE) or [], name="Refusing")
    opened = open_session(model, refusing, Lab(name=HOSTILE))
    profile = Profile([event(HOSTILE, 5, op_name=HOSTILE, provider=HOSTILE, kernel=HOSTILE)])
    for shown in (opened, opened.explain(), profile):
        page = Page(shown)
        assert {tag for tag, _ in page.elements} <= TAGS | DRAWING
        assert not any(name.startswith(("on", "src")) for _, attributes in page.elements for name in attributes)
        assert text.printable(HOSTILE) in page.texts
        assert all(line.isprintable() for line in str(shown).split("\n"))


def test_a_session_shows_its_inputs_outputs_providers_and_size():
    model = build([node("MatMul", ["x", "w"], ["y"])], {"x": floats(2, 512)}, {"w": floats(512, 512)})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    opened = open_session(model, Lab(taking("Abs")))
    assert [" ".join(line.split()) for line in repr(opened).splitlines() if line.strip("- ")] == [
        "InferenceSession 'test': 1 node, 1.0 MiB",
        "role name type shape",
        "input x tensor(float) [batch, ?]",
        "output y tensor(float) [batch, 512]",
        "provider operations",
        "Lab 0",
        f"{CPU} ############ 1",
    ]
    assert {"1 node, 1.0 MiB", "[batch, 512]", "Lab"} <= set(Page(opened).texts)
    opened.close()
    assert "1 node, closed" in repr(opened)


def test_a_model_without_nodes_can_be_shown():
    feeds = {f"x{number}": floats(1) for number in range(40)}
    opened = session(build([], feeds, outputs=["x0"]))
    assert "and 28 more" in repr(opened)
    assert "Nothing is left to run." in Page(opened.explain()).texts
    assert str(opened.explain()).startswith("0 nodes.")


def test_the_picture_of_6000_nodes_is_small_and_still_shows_a_single_one():
    kinds = ["Cos" if number == 3210 else ("Abs", "Neg")[number % 2] for number in range(6000)]
    nodes = [node(kind, [f"v{number}"], [f"v{number + 1}"]) for number, kind in enumerate(kinds)]
    opened = open_session(build(nodes, {"v0": floats(2)}), Lab(taking("Abs")), Lab(taking("Cos"), name="Rare"))
    explanation = opened.explain()
    page = Page(explanation)
    marks = [attributes for tag, attributes in page.elements if tag == "rect" and "x" in attributes]
    assert len(marks) < 600
    assert min(float(mark[side]) for mark in marks for side in ("width", "height")) >= 4
    assert {"Rare on rare:0: 1 operation", "Cos", "The first 1,000 of 6,000 rows. details() shows all."} <= set(
        page.texts
    )
    assert len(explanation._repr_html_()) < 500_000
    assert len(explanation.to_dict()["nodes"]) == 6000


@pytest.mark.quick
def test_a_profile_averages_each_step_over_the_runs():
    product = {"op_name": "MatMul", "provider": CPU, "kernel": "native product", "nodes": ["m", "a"], "flops": 10**8}
    runs = [{"cat": "Session", "name": "model_run", "dur": micros} for micros in (9000, 3000, 2000)]
    profile = Profile(
        [*runs, *(event("g", 500, op_name="Gather") for _ in range(6)), *[event("m", 3000, **product)] * 3]
    )
    document = json.loads(profile.to_json())
    assert (document["version"], document["runs"], document["run_seconds"]) == (1, 3, pytest.approx(0.003))
    slow, fast = document["steps"]
    assert slow == {
        "name": "m",
        "op_type": "MatMul",
        "provider": CPU,
        "kernel": "native product",
        "nodes": ["m", "a"],
        "calls": 1,
        "seconds": pytest.approx(0.003),
        "share": 0.75,
        "gflops": pytest.approx(100 / 3),
        "operators": ["MatMul"],
    }
    assert (fast["calls"], fast["gflops"]) == (2, None)
    assert (
        " ".join(str(profile).splitlines()[2].split())
        == "m MatMul CPU native product 2 3.00 ms ############ 75.0% 33.3"
    )
    assert {"3.00 ms", "75.0%", "33.3"} <= set(Page(profile).texts)


@pytest.mark.parametrize("runtime", [arrayort, onnxruntime])
def test_a_profile_reads_the_traces_of_both_runtimes(runtime, tmp_path):
    options, feeds = runtime.SessionOptions(), {"x": floats(64, 64)}
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    model = build([node("MatMul", ["x", "x"], ["y"], "product")], feeds)
    opened = runtime.InferenceSession(model.SerializeToString(), options)
    for _ in range(2):
        opened.run(None, feeds)
    profile = Profile.load(opened.end_profiling())
    assert [(s.name, s.op_type, s.provider, s.calls) for s in profile.steps] == [("product", "MatMul", CPU, 1)]
    assert profile.runs == 2


@pytest.mark.parametrize("content", ["", "{", '{"a": 1}', "[1]", '[{"cat": "Node"}]'])
def test_a_file_that_is_no_trace_is_named(content, tmp_path):
    (path := tmp_path / "other.json").write_text(content)
    with pytest.raises(ValueError, match=r"other\.json is not a trace"):
        Profile.load(path)


def test_a_profile_of_nothing():
    assert str(Profile([])) == "0 runs of 0 groups."
    assert "0 runs of 0 groups." in Page(Profile([])).texts
    assert "0.0%" in Page(Profile([event("instant", 0)])).texts
    with pytest.raises(ValueError, match="enable_profiling"):
        Profile.load("")


@pytest.mark.parametrize(("fraction", "drawn"), [(float("nan"), 0), (-1, 0), (0.5, 6), (float("inf"), 12)])
def test_a_bar_stays_within_its_cell(fraction, drawn):
    rows = [[text.Bar(fraction)]]
    assert text.table(["bar"], rows).count("#") == drawn
    assert f"width:{drawn / 12:.1%}" in html.table(["bar"], rows)
