"""Reads databases that LMDB's own Python binding wrote."""

import lmdb
import numpy as np
import pytest

from tazza.caffe2 import caffe2_pb2, core, utils, workspace

ROWS = np.arange(5 * 2000, dtype=np.float32).reshape(5, 2000)  # each larger than a page


def run(kind, inputs, outputs, **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(kind, inputs, outputs, **arguments))


def write(folder, records, **options):
    with lmdb.open(str(folder), **options) as database, database.begin(write=True) as transaction:
        for key, value in records.items():
            transaction.put(key.encode(), value)
    return {"db": str(folder), "db_type": "lmdb"}


@pytest.fixture
def rows(tmp_path):
    workspace.ResetWorkspace()
    records = {}
    for label in reversed(range(len(ROWS))):
        protos = caffe2_pb2.TensorProtos()
        arrays = ROWS[label], np.array(label, np.int32)
        protos.protos.extend([utils.NumpyArrayToCaffe2Tensor(array) for array in arrays])
        records[f"row{label}"] = protos.SerializeToString()
    return write(tmp_path, records)


def test_batches_come_in_the_order_of_their_keys_and_wrap_round(rows):
    for reader in "first", "second":
        run("CreateDB", [], reader, **rows)
    for reader, labels in ("first", [0, 1, 2]), ("first", [3, 4, 0]), ("second", [0, 1, 2]):
        run("TensorProtosDBInput", reader, ["data", "label"], batch_size=3)
        assert workspace.FetchBlob("label").tolist() == labels
        np.testing.assert_array_equal(workspace.FetchBlob("data"), ROWS[labels])


def test_load(tmp_path):
    workspace.FeedBlob("w", ROWS)
    database = write(tmp_path, {"v#%0": workspace.SerializeBlob("w")})
    run("Load", [], "v", absolute_path=1, **database)
    np.testing.assert_array_equal(workspace.FetchBlob("v"), ROWS)


@pytest.mark.parametrize("kept", [0.0001, 0.5, None])
def test_a_file_that_is_cut_off_or_missing_is_refused(rows, tmp_path, kept):
    file = tmp_path / "data.mdb"
    if kept:
        file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    else:
        file.unlink()
    with pytest.raises(RuntimeError, match=f"{tmp_path.name}: LMDB"):
        run("CreateDB", [], "reader", **rows)


def test_a_reader_maps_what_is_used_and_not_what_was_reserved(tmp_path):
    """Caffe2 reserves 1 TB, and a process has at most 256 TB of addresses."""
    database = write(tmp_path, {"large": bytes(3 << 20)}, map_size=1 << 40)
    for reader in range(300):
        run("CreateDB", [], f"reader{reader}", **database)
    workspace.ResetWorkspace()


def test_the_advice_for_pages_that_were_never_written(tmp_path):
    workspace.FeedBlob("w", ROWS)
    (tmp_path / "copy").mkdir()
    with lmdb.open(str(tmp_path)) as database:
        for _ in range(3):
            with database.begin(write=True) as transaction:
                transaction.put(b"v#%0", workspace.SerializeBlob("w"))
        with database.begin(write=True) as transaction:
            transaction.put(b"deleted", bytes(1 << 20))
            transaction.delete(b"deleted")
        database.copy(str(tmp_path / "copy"), compact=True)
    with pytest.raises(RuntimeError, match="mdb_copy -c"):
        run("Load", [], "v", absolute_path=1, db=str(tmp_path), db_type="lmdb")
    run("Load", [], "v", absolute_path=1, db=str(tmp_path / "copy"), db_type="lmdb")
    np.testing.assert_array_equal(workspace.FetchBlob("v"), ROWS)
