"""Replay buffers that the zarr package wrote, whichever release is installed."""

import shutil
import struct
import warnings
import zipfile
import zlib

import numpy as np
import pytest

from parl_agents.data.formats import load, save
from parl_agents.data.formats.zarr import arrays, writer
from parl_agents.errors import InputError
from tests.data.formats.samples import (
    assert_refused,
    assert_same,
    cut,
    edit_json,
    joined,
    mutations,
    recording,
)

zarr, numcodecs = pytest.importorskip("zarr"), pytest.importorskip("numcodecs")
ZARR_3 = not zarr.__version__.startswith("2.")
needs_zarr_3 = pytest.mark.skipif(not ZARR_3, reason="needs zarr 3")
IMAGES = np.arange(1, 1 + 11 * 5 * 4, dtype=np.uint16).reshape(11, 5, 4)


def write_store(path, version=2, ends=(1, 7, 11), images=IMAGES, chunks=(4, 5, 4), **options):
    root = zarr.open_group(str(path), mode="w", **({"zarr_format": version} if ZARR_3 else {}))
    if ZARR_3 and "compressor" in options:
        options["compressors"] = options.pop("compressor")
    for name, rows, extra in [
        ("data/img", images, options | {"chunks": chunks}),
        ("meta/episode_ends", np.array(ends), {}),
    ]:
        create = root.create_array if ZARR_3 else root.create_dataset
        create(name, shape=rows.shape, dtype=rows.dtype, **extra)[:] = rows
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"compressor": None},
        {"compressor": numcodecs.Blosc("zstd", shuffle=2), "chunks": (3, 2, 3), "order": "F"},
        {"compressor": numcodecs.Zstd(), "chunks": (1, 5, 4), "images": IMAGES.astype(">f8")},
        {"compressor": numcodecs.LZ4(), "chunks": (100, 5, 4), "filters": [numcodecs.Delta("u2")]},
        *(
            {"compressor": codec()}
            for codec in (numcodecs.Zlib, numcodecs.GZip, numcodecs.BZ2, numcodecs.LZMA)
        ),
        {"chunk_key_encoding": {"name": "v2", "separator": "/"}} if ZARR_3 else {"dimension_separator": "/"},
        pytest.param({"version": 3}, marks=needs_zarr_3),
        pytest.param({"version": 3, "chunks": (2, 5, 2), "shards": (4, 5, 4)}, marks=needs_zarr_3),
    ],
)
def test_chunkings_and_codecs_in_a_folder_and_a_zip(options, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "WINDOW_BYTES", 200)
    store = write_store(tmp_path / "set.zarr", **options)
    inner, outer = (tmp_path / "inner", "zip", store), (tmp_path / "outer", "zip", tmp_path, "set.zarr")
    for path in [store, shutil.make_archive(*inner), shutil.make_archive(*outer)]:
        episodes = load(path)
        assert episodes.lengths.tolist() == [1, 6, 4]
        np.testing.assert_array_equal(joined(episodes, "obs/img"), IMAGES)


def test_the_last_of_repeated_zip_entries_wins(tmp_path):
    old, new = write_store(tmp_path / "old", ends=[7], images=IMAGES[:7] + 1), write_store(tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for store in (old, new):
            for file in filter(type(store).is_file, store.rglob("*")):
                archive.write(file, file.relative_to(store))
    np.testing.assert_array_equal(joined(load(tmp_path / "set.zip"), "obs/img"), IMAGES)


@pytest.mark.parametrize(("version", "chunk"), [(2, "1.0.0"), pytest.param(3, "c/1/0/0", marks=needs_zarr_3)])
def test_a_cut_or_missing_chunk_is_refused_by_name(version, chunk, tmp_path):
    blosc = numcodecs.Blosc() if version == 2 else zarr.codecs.BloscCodec()
    store = write_store(tmp_path / "set", version, compressor=blosc)
    cut(store / "data/img" / chunk, 0.9)
    assert_refused(store, f"data/img/{chunk}")
    assert load(store)[0]["obs/img"].shape == (1, 5, 4)  # the first episode does not need it
    (store / "data/img" / chunk).unlink()
    assert_refused(store, f"data/img/{chunk}", "is missing")
    filled = joined(load(store, fill_missing_chunks=True), "obs/img")
    np.testing.assert_array_equal(filled, np.concatenate([IMAGES[:4], 0 * IMAGES[4:8], IMAGES[8:]]))


@pytest.mark.parametrize("ends", [(1, 7), (1, 12), (7, 1, 11), (7, 7, 11), (-1, 11), (1.0, 11.0)])
def test_episode_ends_that_disagree_are_refused(ends, tmp_path):
    assert_refused(write_store(tmp_path / "set", ends=ends), str(tmp_path / "set"), "episode_ends")


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"dtype": "|O", "filters": [{"id": "pickle"}]}, "unpickling"),
        ({"compressor": {"id": "pickle"}}, "unpickling"),
        ({"compressor": {"id": "imagecodecs_jpegxl"}}, "imagecodecs_jpegxl"),
        ({"dtype": "|O"}, "objects"),
        ({"chunks": [10**9, 5, 4]}, "limit"),
        ({"shape": [11, 10**9, 10**9]}, "limit"),
    ],
)
def test_unsafe_headers_are_refused(change, phrase, tmp_path):
    store = write_store(tmp_path / "set")
    edit_json(store / "data/img/.zarray", lambda header: header.update(change))
    assert_refused(store, "data/img", phrase)


def test_a_chunk_that_would_outgrow_its_shape_is_refused(tmp_path):
    store = write_store(tmp_path / "zlib", compressor=numcodecs.Zlib())
    (store / "data/img/0.0.0").write_bytes(zlib.compress(bytes(10**6)))
    assert_refused(store, "0.0.0", "larger than its shape")
    store = write_store(tmp_path / "lz4", compressor=numcodecs.LZ4())
    (store / "data/img/0.0.0").write_bytes(struct.pack("<I", 2 * 10**9) + bytes(9))
    assert_refused(store, "0.0.0", "limit")


@pytest.mark.parametrize(
    "codec", [None, numcodecs.Blosc(), numcodecs.Zstd(), numcodecs.LZ4(), numcodecs.Zlib()]
)
def test_mutated_chunks_are_refused_or_keep_their_shape(codec, tmp_path):
    store = write_store(tmp_path / "set", compressor=codec)
    chunk, refused = store / "data/img/0.0.0", 0
    for data in mutations(chunk.read_bytes(), seed=1, count=60):
        chunk.write_bytes(data)
        try:
            assert load(store)[0]["obs/img"].shape == (1, 5, 4)
        except InputError as error:
            assert "0.0.0" in str(error)
            refused += 1
    assert refused > 20


def test_a_link_to_another_folder_is_refused(tmp_path):
    store = write_store(tmp_path / "set")
    (store / "data" / "loop").symlink_to(tmp_path)
    assert_refused(store, "data/loop", "outside")


def test_v3_under_zarr_2_is_refused_with_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr(zarr, "__version__", "2.18.3")
    (tmp_path / "data" / "img").mkdir(parents=True)
    (tmp_path / "zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    (tmp_path / "data" / "img" / "zarr.json").write_text('{"zarr_format": 3, "node_type": "array"}')
    assert_refused(tmp_path, "Zarr v3", "Python 3.11")


def test_the_zarr_package_reads_what_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 10_000)
    episodes = recording(camera=True)
    save(episodes, tmp_path / "set.zarr", "zarr")
    root = zarr.open_group(str(tmp_path / "set.zarr"), mode="r")
    assert root["meta/episode_ends"][:].tolist() == [5, 6, 9]
    assert root["data/top"].chunks[0] == 2
    for key, name in {"top": "obs/top", "state": "obs/state", "action": "action"}.items():
        np.testing.assert_array_equal(root["data"][key][:], joined(episodes, name), strict=True)
    save(episodes, tmp_path / "set.zarr.zip", "zarr")
    assert zipfile.is_zipfile(tmp_path / "set.zarr.zip")
    assert_same(load(tmp_path / "set.zarr.zip"), episodes)
