import numpy as np
import pytest

from steps import RNG, check_step, ints, normal

Q, K, V = normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 6)
PAST = [normal(2, 2, 2, 8), normal(2, 2, 2, 6)]
FLAT = [normal(2, 3, 16), normal(2, 5, 8), normal(2, 5, 6)]
MASK = (RNG.random((3, 5)) < 0.5) | np.eye(3, 5, dtype=bool)
PADDED = MASK & (np.arange(3) > 0)[:, None]  # The first query sees no key.
HEADS = {"q_num_heads": 4, "kv_num_heads": 2}

# The opset of the spelling, the lowest target, inputs, attributes, and options.
ATTENTION = {
    "boolean mask": (23, 7, [Q, K, V, MASK], {}, {"fed": 4}),
    "padded": (23, 7, [Q, K, V, PADDED], {}, {"fed": 4}),
    "padded and causal": (23, 7, [Q, K, V, PADDED], {"is_causal": 1}, {"fed": 4}),
    "padded, with lengths": (24, 9, [Q, K, V, PADDED, None, None, ints(4, 5)], {}, {"fed": 7}),
    "masked scores": (
        23,
        7,
        [Q, K, V, MASK, *(x[:, :, :0] for x in PAST)],
        {"qk_matmul_output_mode": 2},
        {"fed": 4, "outputs": 4, "reference": True, "highest": 22},
    ),
    "softcap": (23, 7, [Q, K, V], {"softcap": 1.5}, {}),
    "rank 3": (23, 7, FLAT, {**HEADS, "is_causal": 1, "scale": 0.3}, {"fed": 3}),
    "dynamic": (23, 9, [Q, K, V], {"is_causal": 1}, {"dynamic": True}),
    "half": (23, 7, [x.astype(np.float16) for x in (Q, K, V)], {}, {}),
    "cache": (
        23,
        7,
        [Q, K, V, normal(3, 7), *PAST],
        {"is_causal": 1, "qk_matmul_output_mode": 3},
        {"outputs": 4, "reference": True},
    ),
    "lengths": (24, 9, [Q, K, V, None, None, None, ints(2, 5)], {}, {"fed": 7}),
}


@pytest.mark.parametrize("name", ATTENTION)
def test_attention(tmp_path, name):
    *arguments, options = ATTENTION[name]
    check_step(tmp_path, "Attention", *arguments, **options)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding_of_a_part(tmp_path, interleaved):
    operands = [Q, normal(9, 2), normal(9, 2), RNG.integers(0, 9, (2, 3))]
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": 4}
    check_step(tmp_path, "RotaryEmbedding", 23, 9, operands, attributes, dynamic=True)


def test_rotary_embedding_of_rank_3(tmp_path):
    operands = [FLAT[0], normal(2, 3, 4), normal(2, 3, 4)]
    check_step(tmp_path, "RotaryEmbedding", 23, 7, operands, {"num_heads": 2})
