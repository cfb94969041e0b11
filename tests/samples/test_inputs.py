"""Inputs in the files that people have."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from arrayort.samples import UsageError
from arrayort.samples.given import InputFile, each_feed
from arrayort.samples.images import Scaling
from arrayort.tools.cli import main
from tests.declared import FLOAT, INT64, STRING, model, tensor
from tests.support import assert_same, session

MATRIX = [tensor("x", FLOAT, ["n", 2])]
COLUMNS = [tensor("net_pay", FLOAT, ["n", 1]), tensor("age", INT64, ["n", 1]), tensor("city", STRING, ["n"])]
PAIR = [tensor("a", FLOAT, ["n"]), tensor("b", INT64, ["n"])]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(inputs):
    return model([], inputs, inputs)


def read(inputs, files):
    return list(each_feed(files, session(echo(inputs), native=False)))


def written(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.mark.parametrize(
    "content",
    [
        "1234.5,-2\n0.25,4\n",
        "\ufeffa,b\r\n1234.5,-2\r\n0.25,4\r\n",
        "a,b\r1234.5, -2\r0.25, 4",
        "sep=;\na;b\n1.234,5;\u22122\n0,25;4\n",
        "a\tb\r\n1234.5\t-2\r\n0.25\t4\r\n".encode("utf-16"),
        'Größe,b\n"1,234.5",-2\n2.5E-01,4\n'.encode("cp1252"),
        "Sales,,\n,,\na,b,\n1234.5,-2,\n\n0.25,4,\n,,\n",
        ",a,b\n0,1234.5,-2\n1,0.25,4\n",
        ",0,1\n0,1234.5,-2\n1,0.25,4\n",
    ],
)
def test_a_table_as_spreadsheets_save_it(content):
    assert_same([read(MATRIX, written("t.CSV", content))[0]["x"]], [np.float32([[1234.5, -2], [0.25, 4]])])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", 'Staff\nid,City,Age,Net pay\n7,"Köln, DE",9007199254740993,1.5\n8,007,41.0,\n'),
        ("t.json", '{"city": ["Köln, DE", "007"], "age": [[9007199254740993], [41.0]], "net_pay": [[1.5], [null]]}'),
        (
            "t.json",
            '\ufeff[{"id": 7, "city": "Köln, DE", "age": 9007199254740993, "net_pay": 1.5},'
            '{"id": 8, "city": "007", "age": 41, "net_pay": null}]',
        ),
    ],
)
def test_columns_go_to_the_inputs_of_their_names(name, content):
    (feeds,) = read(COLUMNS, written(name, content))
    assert (feeds["city"].tolist(), feeds["age"].tolist()) == (["Köln, DE", "007"], [[2**53 + 1], [41]])
    assert_same([feeds["net_pay"]], [np.float32([[1.5], [np.nan]])])


def test_columns_can_be_chosen_and_a_total_is_pointed_out(capsys):
    onnx.save(echo(MATRIX), "m.onnx")
    written("t.csv", "name,2020,2021\nrye,1,2\nTotal,1,2\n")
    assert main(["run", "m.onnx", "--inputs", "t.csv", "--columns", "2021,2020", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["outputs"]["x"]["values"] == [[2, 1], [2, 1]]
    assert "line 3 of t.csv looks like a total" in printed.err


def test_a_model_of_one_row_gets_a_feed_for_each():
    feeds = read([tensor("x", FLOAT, [1, 2, 2])], written("t.csv", "1,2,3,4\n5,6,7,8\n"))
    assert [each["x"].tolist() for each in feeds] == [[[[1, 2], [3, 4]]], [[[5, 6], [7, 8]]]]


@pytest.mark.parametrize(
    ("inputs", "name", "content", "message"),
    [
        (MATRIX, "t.csv", "", "it is empty"),
        (MATRIX, "t.csv", "a,b\n", "no rows"),
        (MATRIX, "t.csv", "1,2x\n3,4\n", "line 1, column 2: '2x' is not a plain number"),
        (MATRIX, "t.csv", "a,b\n5%,#REF!\n3,4\n", "line 2, column 'a': '5%' is not"),
        (MATRIX, "t.csv", "a,b\n1,2\n3\n", "line 3 has 1 cell"),
        (MATRIX, "t.csv", "a,b,label\n1,2,0\n", "3 column.*'label'.* takes 2"),
        (MATRIX, "t.csv", "a;b\n1,234;5\n", "'1,234' may have decimals or thousands"),
        (MATRIX, "t.csv", "a;b\n1,5;2.5\n", "has a decimal comma, but"),
        (MATRIX, "t.csv", "0,1\n2.5,3\n", "counts from 0"),
        (MATRIX, "t.csv", "1e50,1\n", "does not fit in float32"),
        (COLUMNS, "t.csv", "age,city\n1,a\n", r"no column for the inputs \['net_pay'\]"),
        (COLUMNS, "t.csv", "age,city,net_pay\n1.5,a,1\n", "'1.5' does not fit in int64"),
        (COLUMNS, "t.csv", "age,city,net_pay\n1,Köln,1\n".encode("cp1252"), "CSV UTF-8"),
        (PAIR, "t.json", '{"a": [1], "b": [1.5]}', "input 'b': 1.5 is no int64"),
        (PAIR, "t.json", '{"a": [1], "a": [2]}', "given twice"),
        (PAIR, "t.json", "[1, 2]", "must be an object"),
        (MATRIX, "t.json", "[[1, 2], [3]]", "rows differ in length"),
        (MATRIX, "t.json", "[[1, 2]", "as JSON"),
        (MATRIX, "t.pb", "nonsense", "as a .pb file"),
        (MATRIX, "t.pb", "", "as a .pb file"),
        (MATRIX, "t.xlsx", "nonsense", "inputs may be .npz, .npy, .pb, .json, a .csv"),
        (MATRIX, "t.png", "", "has no 1, 3 or 4 channels"),
        ([tensor("x", FLOAT, [1, 3, 2, 2])], "t.png", "", "say with --scaling"),
        ([tensor("x", TensorProto.UINT8, [1, 3, 2, 2])], "t.png", "nonsense", "cannot identify image"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(inputs, name, content, message):
    with pytest.raises(UsageError, match=message):
        read(inputs, written(name, content))


def test_json_holds_sequences_maps_and_several_feeds():
    element = helper.make_tensor_type_proto(FLOAT, None)
    inputs = [
        helper.make_value_info("s", helper.make_sequence_type_proto(element)),
        helper.make_value_info("m", helper.make_map_type_proto(INT64, element)),
    ]
    feeds = read(inputs, written("t.json", json.dumps([{"s": [[1], [2, 3]], "m": {"4": 0.5}}] * 2)))
    assert [([x.tolist() for x in each["s"]], each["m"]) for each in feeds] == [([[1], [2, 3]], {4: 0.5})] * 2


def test_test_data_sets_are_read_in_order_by_name_or_position(capsys):
    for number, names in ((10, ["b", "a"]), (2, ["", ""])):
        (folder := Path(f"data/test_data_set_{number}")).mkdir(parents=True)
        values = {"a": np.float32([number]), "b": np.int64([-number])}
        for at, name in enumerate(names):
            onnx.save_tensor(numpy_helper.from_array(values[name or "ab"[at]], name), folder / f"input_{at}.pb")
        (folder / "output_0.pb").write_text("not read")
    assert [(each["a"].item(), each["b"].item()) for each in read(PAIR, "data")] == [(2, -2), (10, -10)]
    assert read(PAIR, ["data/test_data_set_10/input_0.pb", "a=data/test_data_set_2/input_0.pb"])[0]["b"] == -10
    onnx.save(echo(PAIR), "m.onnx")
    assert main(["run", "m.onnx", "--inputs", "data"]) == 0
    assert "only the first is used" in capsys.readouterr().err
    assert main(["run", "m.onnx", "--inputs", "data", "--outputs", "data/test_data_set_2/input_0.pb"]) == 2


def test_files_of_one_input_follow_each_other_and_one_given_once_is_shared():
    for number in range(3):
        np.save(f"a{number}.npy", np.float32([number]))
    np.save("b.npy", np.int64([7]))
    files = ["a=a0.npy", "a=a1.npy", "a=a2.npy", "b=b.npy"]
    assert [(each["a"].item(), each["b"].item()) for each in read(PAIR, files)] == [(0, 7), (1, 7), (2, 7)]
    with pytest.raises(UsageError, match="the same number of values"):
        read(PAIR, [*files, "b=b.npy"])


@pytest.mark.parametrize(
    ("shape", "scaling", "expected"),
    [
        (["n", 3, 1, 1], "imagenet", [(1 - 0.485) / 0.229, -0.456 / 0.224, (0.2 - 0.406) / 0.225]),
        ([1, 2, 1, 3], "signed", [1, -1, -0.6] * 2),
        ([3, 1, 1], "bytes", [255, 0, 51]),
        (["n", 1, 1, 1], "0/2", [82 / 255 / 2]),
    ],
)
def test_an_image_gets_the_models_layout_and_the_given_scaling(shape, scaling, expected):
    Image.new("RGB", (6, 4), (255, 0, 51)).save("p.png")
    (feeds,) = read([tensor("x", FLOAT, shape)], InputFile(Path("p.png"), scaling=Scaling.parsed(scaling)))
    assert_same([feeds["x"].ravel()], [np.float32(expected)])


def test_a_photograph_is_turned_upright_and_16_bit_pixels_keep_their_range(capsys):
    (exif := Image.Exif())[0x0112] = 6  # Its left side is the top.
    Image.fromarray(np.uint16([[65535, 257 * 51]])).save("p.png", exif=exif)
    onnx.save(echo([tensor("x", FLOAT, ["n", "c", "h", "w"])]), "m.onnx")
    line = ["run", "m.onnx", "--inputs", ".", "--scaling", "bytes", "--json"]
    assert main(line) == 0
    assert json.loads(capsys.readouterr().out)["outputs"]["x"]["values"] == [[[[255], [51]]] * 3]
    assert main([*line, "--image-size", "4x6"]) == 0
    assert json.loads(capsys.readouterr().out)["inputs"]["x"]["shape"] == [1, 3, 4, 6]
