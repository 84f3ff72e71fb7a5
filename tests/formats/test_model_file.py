import errno
import hashlib
import os
import stat
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastgb import Booster
from fastgb.errors import ModelFileError
from fastgb.formats import container
from fastgb.formats.files import write_whole
from tests.reference import prediction
from tests.support import assert_same_model, make_table, run_python

X, y = make_table(200, 3, "four classes", missing=0.1)


@pytest.fixture
def model():
    return Booster(loss="log_loss", n_estimators=2, max_depth=2).fit(X, y, eval_set=[(X, y), (X, y)])


@pytest.fixture
def path(tmp_path, model):
    model.save(tmp_path / "model.fastgb")
    return tmp_path / "model.fastgb"


def assert_refused(path, message="model.fastgb"):
    with pytest.raises(ModelFileError, match=message):
        Booster.load(path)


def test_a_loaded_model_saves_the_same_bytes(path, model):
    loaded = Booster.load(str(path), n_jobs=2)
    assert_same_model(loaded, model, X)
    loaded.save(path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


def test_column_names_survive(tmp_path):
    frame = pd.DataFrame(X, columns=["a b", 'é[",]', 7])
    Booster(loss="log_loss", n_estimators=2).fit(frame, y).save(tmp_path / "model")
    assert Booster.load(tmp_path / "model").feature_names_in_.tolist() == ["a b", 'é[",]', 7]


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_a_failed_save_leaves_the_old_file_and_no_other(monkeypatch, path, step, error):
    def fail(*_):
        raise error

    before, other = path.read_bytes(), Booster(loss="log_loss", n_estimators=1).fit(X, y)
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        other.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files, and signals")
def test_a_save_that_runs_out_of_room_or_is_killed_leaves_the_old_file(path):
    before = path.read_bytes()
    code = """
        import errno, os, resource, signal, pytest
        from fastgb import Booster

        model = Booster.load("model.fastgb")
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        with pytest.raises(OSError, match="model.fastgb") as error:
            model.save("model.fastgb")
        assert error.value.errno == errno.EFBIG and os.listdir() == ["model.fastgb"]
        if not os.fork():
            signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))  # in the middle of the write
            model.save("model.fastgb")
        assert os.WTERMSIG(os.wait()[1]) == signal.SIGKILL
    """
    run_python(code, cwd=path.parent)
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(path):
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    Booster(loss="log_loss", n_estimators=1).fit(X, y).save(link)
    assert link.is_symlink()
    assert Booster.load(path).n_rounds_ == 1
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_is_written_to_and_stays_a_pipe(path, model):
    pipe = path.with_name("pipe")
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        model.save(pipe)
    assert received.result() == path.read_bytes()
    assert pipe.is_fifo()


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal device")
def test_a_device_stays_a_device():
    ours, theirs = os.openpty()
    write_whole(os.ttyname(theirs), [b"some", b"bytes"])
    assert os.read(ours, 4) == b"some"
    assert stat.S_ISCHR(os.stat(os.ttyname(theirs)).st_mode)
    os.close(ours)
    os.close(theirs)


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only an administrator can give a file away")
@pytest.mark.parametrize(("may_chown", "expected"), [(True, (1234, 5678, 0o664)), (False, (0, 0, 0o644))])
def test_saving_keeps_the_owner_and_group_or_gives_no_other_group_their_rights(
    monkeypatch, path, model, may_chown, expected
):
    def refuse(*_):
        raise PermissionError

    os.chown(path, 1234, 5678)
    path.chmod(0o664)
    os.utime(path, (0, 0))
    if not may_chown:
        monkeypatch.setattr(os, "chown", refuse)
    model.save(path)
    found = path.stat()
    assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == expected
    assert found.st_mtime > 0


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a folder")
def test_the_file_is_synced_before_it_is_put_in_place_and_the_folder_after(monkeypatch, tmp_path, model):
    target, synced = tmp_path / "new", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, target.exists())))
    model.save(target)
    assert synced == [(target.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_a_missing_file_or_folder_is_an_os_error_with_its_name(tmp_path, model):
    for action in (model.save, Booster.load):
        with pytest.raises(FileNotFoundError, match="wanted"):
            action(tmp_path / "absent" / "wanted")


def test_truncated_and_extended_files(path):
    whole = path.read_bytes()
    for length in (*range(60), *range(60, len(whole), 37), len(whole) - 1):
        path.write_bytes(whole[:length])
        assert_refused(path)
    path.write_bytes(whole + b"\0")
    assert_refused(path)


def test_flipped_bits(path):
    whole = path.read_bytes()
    for bit in (*range(128), *range(128, 8 * len(whole), 101), 8 * len(whole) - 1):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        assert_refused(path)


def test_other_files_and_newer_versions(monkeypatch, path, model):
    with monkeypatch.context() as patch:
        patch.setattr(container, "VERSION", container.VERSION + 1)
        model.save(path)
    assert_refused(path, "newer format")
    path.write_text("a,b\n" * 100)
    assert_refused(path, "not a fastgb model")


@pytest.mark.parametrize(
    "header",
    [b"", b"[]", b"{}", b"\xff", b'{"arrays": [["start", "object", 0]]}', b'{"arrays": [["start", "int8", -1]]}'],
)
def test_bad_headers_under_a_right_checksum(path, header):
    body = container.MAGIC + struct.pack("<II", container.VERSION, len(header)) + header
    path.write_bytes(body + hashlib.sha256(body).digest())
    assert_refused(path)


@pytest.mark.parametrize(
    ("name", "at", "value"),
    [
        ("start", 0, np.nan),
        ("forest_size", 0, 0),
        ("forest_size", -1, 2**31 - 1),
        ("forest_output", 0, 4),
        ("forest_output", 0, -1),
        ("forest_round", 0, 5),
        ("forest_feature", 0, 3),
        ("forest_feature", 0, -2),
        ("forest_feature", 0, -1),
        ("forest_feature", -1, 0),
        ("forest_left", 0, 0),
        ("forest_left", 0, -1),
        ("forest_left", 0, 3),
        ("forest_left", 0, 2**31 - 1),
        ("forest_depth", 1, 0),
        ("forest_threshold", 0, np.nan),
        ("forest_value", -1, np.inf),
        ("forest_cover", 0, 0),
        ("forest_gain", 0, -1),
    ],
)
def test_inconsistent_arrays(path, name, at, value):
    header, arrays = container.read(path)
    arrays[name][at] = value
    container.write(path, header, arrays)
    assert_refused(path)


@pytest.mark.parametrize("change", [None, lambda array: array[:-1], lambda array: array.astype(np.float16)])
def test_arrays_that_are_absent_short_or_of_another_type(path, change):
    header, arrays = container.read(path)
    for name in [name for name in arrays if name.startswith(("start", "forest"))]:
        others = {other: array for other, array in arrays.items() if other != name}
        container.write(path, header, others | ({name: change(arrays[name])} if change else {}))
        assert_refused(path)


@pytest.mark.parametrize(
    "change",
    [
        {"link": "logit"},
        {"link": "identity"},
        {"link": ["softmax"]},
        {"classes": None},
        {"schema": {}},
        {"params": {"max_depth": -1}},
        {"params": []},
        {"history": ["a", "b", "c"]},
    ],
    ids=str,
)
def test_inconsistent_headers(path, change):
    header, arrays = container.read(path)
    container.write(path, header | change, arrays)
    assert_refused(path)


@pytest.mark.parametrize("name", ["size", "output", "round", "feature", "left", "depth"])
def test_any_changed_index_is_refused_or_predicts_as_its_trees_say(tmp_path, name):
    """The tree is looked up like a symmetric one, and has a leaf above its last level."""
    table, labels = make_table(200, 3)
    params = {"n_estimators": 1, "max_leaves": 3}
    model, path = Booster(**params).fit(table, labels), tmp_path / "model"
    assert model.trees_to_frame().query("is_leaf").depth.nunique() > 1
    model.save(path)
    header, arrays = container.read(path)
    for at in range(len(arrays[f"forest_{name}"])):
        for value in (-1, 0, 1, 2, 7, 300):
            changed = arrays[f"forest_{name}"].copy()
            changed[at] = value
            container.write(path, header, arrays | {f"forest_{name}": changed})
            try:
                loaded = Booster.load(path)
            except ModelFileError:
                continue
            assert_array_equal(loaded.predict(table), prediction.predict_raw(loaded, table))
