from scripts.list_operators import PAGE, page


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run scripts/list_operators.py"


def test_every_operator_of_onnx_is_implemented():
    assert [line for line in page().splitlines() if "not implemented" in line] == []
