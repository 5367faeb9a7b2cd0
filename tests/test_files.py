import os

import pytest

from parl_agents.files import atomic


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert ((tmp_path / "file").read_text(), os.listdir(tmp_path)) == ("old", ["file"])


def test_a_folder_comes_back_if_its_replacement_cannot_be_moved_in(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "data").write_text("old")
    with pytest.raises(FileNotFoundError), atomic(tmp_path / "set"):
        pass
    assert (tmp_path / "set" / "data").read_text() == "old"


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(FileExistsError), atomic(tmp_path / "file", overwrite=False) as draft:
        draft.write_text("ours")
        (tmp_path / "file").write_text("theirs")
    assert (tmp_path / "file").read_text() == "theirs"
