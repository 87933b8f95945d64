import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from qoil.common.errors import UserError
from qoil.common.storage import atomic, read_arrays, write_arrays


@given(arrays(st.sampled_from([np.float32, np.int64, np.uint8, np.bool_]), array_shapes(min_dims=0)), st.text())
def test_arrays_and_facts_come_back_as_they_were(tmp_path_factory, array, text):
    path = tmp_path_factory.getbasetemp() / "arrays"
    write_arrays(path, {"transposed": array.T}, 1, text=text)
    loaded, facts = read_arrays(path, 1)
    np.testing.assert_array_equal(loaded["transposed"], array.T, strict=True)
    assert facts == {"text": text}


@given(st.floats(0, 0.999))
def test_a_truncated_file_is_named(tmp_path_factory, share):
    path = tmp_path_factory.getbasetemp() / "cut"
    write_arrays(path, {"values": np.arange(100)}, 1)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match="cut is damaged"):
        read_arrays(path, 1)


def test_a_later_format_is_refused(tmp_path):
    write_arrays(tmp_path / "new", {"values": np.arange(3)}, 2)
    with pytest.raises(UserError, match="format version 2"):
        read_arrays(tmp_path / "new", 1)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError), atomic(tmp_path / "file") as draft:
        draft.write_text("half")
        raise OSError
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}
