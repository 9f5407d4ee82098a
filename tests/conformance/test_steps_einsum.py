import pytest

from steps import check_step, normal

SHAPES = {
    "bhqd, bhkd -> bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "...ij,...jk": [(2, 1, 3, 4), (1, 5, 4, 2)],
    "iji->j": [(3, 2, 3)],
    "i...i->...i": [(3, 2, 3)],
    "ba": [(2, 3)],
    "i,j->ji": [(2,), (3,)],
    "ij,jk,kl->l": [(2, 3), (3, 4), (4, 5)],
    "ij,jk->ik": [(2, 3), (1, 4)],
    "ij,kj->ik": [(2, 1), (4, 3)],
    "ijk,kj->": [(2, 3, 4), (4, 3)],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("equation", SHAPES)
def test_einsum(tmp_path, equation, dynamic):
    operands = [normal(*shape) for shape in SHAPES[equation]]
    attributes = {"equation": equation.encode()}
    lowest = 9 if dynamic else 7
    check_step(tmp_path, "Einsum", 12, lowest, operands, attributes, fed=3, dynamic=dynamic)
