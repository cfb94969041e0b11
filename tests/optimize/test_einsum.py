import numpy as np
import pytest

from tests.eps.cpu.harness import assert_native_matches
from tests.optimize.terms import Term, assert_kept, rewritten, tensor
from tests.support import floats, node

PRODUCTS = [
    ("ij,jk->ik", (2, 3), (3, 4)),
    ("ij,kj->ki", (2, 3), (4, 3)),
    ("kj, ji", (2, 3), (3, 4)),
    ("i,i", (3,), (3,)),
    ("bi,bi->b", (2, 3), (2, 3)),
    ("j,ijk->ki", (3,), (2, 3, 4)),
    ("bhid,bhjd->bhij", (2, 3, 4, 5), (2, 3, 6, 5)),
    ("bhij,bjhd->bihd", (2, 3, 4, 6), (1, 6, 3, 5)),
    ("bhld,lrd->bhlr", (2, 3, 4, 5), (4, 6, 5)),
    ("bfnd,ndh->bfh", (2, 3, 4, 5), (4, 5, 6)),
    ("abc,cde->abde", (2, 3, 4), (4, 5, 6)),
    ("bqc,bchw->bqhw", (2, 3, 4), (2, 4, 5, 6)),
    ("...ij,...jk->...ik", (5, 2, 3, 4), (1, 2, 4, 6)),
    ("i...j,j...", (3, 2, 5, 4), (4, 2, 1)),
    ("ij,jk->ik", (2, 1), (3, 4)),
    ("ijl,jlk->ik", (2, 3, 1), (1, 5, 4)),
    ("bij,bjkl->bikl", (0, 2, 3), (0, 3, 4, 0)),
    ("ijl,jlk->ik", (2, 0, 3), (0, 3, 4)),
]


@pytest.mark.parametrize("free", [(), (0,), range(4)], ids=["fixed", "batch", "free"])
@pytest.mark.parametrize("weights", [None, 0, 1])
@pytest.mark.parametrize(("equation", "left", "right"), PRODUCTS)
def test_a_product_becomes_matmul(equation, left, right, weights, free):
    operands = [
        floats(*shape, seed=side) if side == weights else tensor(*shape, seed=side, free=free)
        for side, shape in enumerate([left, right])
    ]
    op_types = rewritten(Term("Einsum", *operands, equation=equation))
    assert op_types.count("MatMul") == 1
    assert "Einsum" not in op_types


def test_constant_weights_are_rearranged_at_load():
    assert rewritten(Term("Einsum", tensor(2, 3, 4), floats(5, 4), equation="bld,ed->ble")) == ["MatMul"]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ii,ij->j", [(3, 3), (3, 4)]),
        ("ij,jk->k", [(2, 3), (3, 4)]),
        ("i,j->ij", [(2,), (3,)]),
        ("ij->ji", [(2, 3)]),
        ("ij,jk,kl->il", [(2, 3), (3, 4), (4, 5)]),
    ],
)
def test_other_equations_are_kept(equation, shapes):
    assert_kept(Term("Einsum", *[tensor(*shape) for shape in shapes], equation=equation))


def test_other_types_are_kept():
    assert_kept(Term("Einsum", tensor(2, 3, dtype=np.float64), tensor(3, 4, dtype=np.float64), equation="ij,jk->ik"))


@pytest.mark.parametrize(("equation", "left", "right"), [PRODUCTS[7], PRODUCTS[9], PRODUCTS[11]])
def test_it_runs_natively(equation, left, right):
    nodes = [node("Einsum", ["a", "b"], ["y"], equation=equation)]
    assert_native_matches(nodes, {"a": floats(*left), "b": floats(*right)}, kernel="product")
