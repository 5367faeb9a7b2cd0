import os

import pytest

from parl_agents.files import atomic, remove_partials, scratch_in


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert ((tmp_path / "file").read_text(), os.listdir(tmp_path)) == ("old", ["file"])


def test_a_folder_comes_back_if_its_replacement_cannot_be_moved_in(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "data").write_text("old")
    with pytest.raises(FileNotFoundError), atomic(tmp_path / "set", check_folder=lambda folder: None):
        pass
    assert (tmp_path / "set" / "data").read_text() == "old"


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(FileExistsError), atomic(tmp_path / "file", overwrite=False) as draft:
        draft.write_text("ours")
        (tmp_path / "file").write_text("theirs")
    assert (tmp_path / "file").read_text() == "theirs"


def test_a_folder_with_files_is_not_replaced_unless_its_writer_has_checked_them(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "notes").write_text("mine")
    with pytest.raises(IsADirectoryError), atomic(tmp_path / "set") as draft:
        draft.mkdir()
    assert (tmp_path / "set" / "notes").read_text() == "mine"


def test_only_our_own_scratch_folders_are_cleared(tmp_path):
    with scratch_in(tmp_path) as scratch:
        (tmp_path / ".partial-results").mkdir()
        remove_partials(tmp_path)
        assert (scratch.exists(), os.listdir(tmp_path)) == (False, [".partial-results"])
