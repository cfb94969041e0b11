"""Opening and saving files, on every platform."""

import os

import pytest

from arrayort import InferenceSession
from arrayort.errors import InvalidProtobuf
from arrayort.files import atomic_write

pytestmark = [pytest.mark.quick, pytest.mark.short]


def test_a_directory_is_no_model(tmp_path):
    with pytest.raises(InvalidProtobuf, match="it is a directory"):
        InferenceSession(tmp_path)


def test_a_saved_file_is_made_in_its_own_folder_like_any_other(tmp_path):
    """Windows gives a file the access list of the folder in which it is made, and a move does not change that."""
    with atomic_write(tmp_path / "saved") as file:
        (draft,) = tmp_path.iterdir()
        assert os.path.samestat(os.fstat(file.fileno()), draft.stat())
    (tmp_path / "plain").touch()
    assert (tmp_path / "saved").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    (path := tmp_path / "saved").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"lost")
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])
    with atomic_write(path) as file:
        file.write(b"new\n")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"new\n", [path])
