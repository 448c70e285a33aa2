"""A model touches no file outside its folder. ONNX's external data is in test_onnx_reader.py."""

import shutil

import numpy as np
import pytest
from caffe2_nets import Net
from command import refusal, save_model
from support import ROOT

import tazza
from tazza.caffe2 import workspace

SPLIT = ROOT / "tests/mindir/2.10/weights"
LOCATION = b"split_variables/data_0"
X = np.ones(2, np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    made = tmp_path / "model"
    made.mkdir()
    monkeypatch.chdir(made)
    workspace.ResetWorkspace(".")
    yield made
    workspace.ResetWorkspace(".")


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("link", ["split_variables", "split_variables/data_0"])
def test_mindir_weights_behind_a_link(folder, link):
    shutil.copy(SPLIT / "split_graph.mindir", folder)
    shutil.copytree(SPLIT / "split_variables", folder.parent / "split_variables")
    (folder / link).parent.mkdir(exist_ok=True)
    (folder / link).symlink_to(folder.parent / link)
    assert "a link that leads outside" in refusal("inspect", "split_graph.mindir")


@pytest.mark.parametrize("start", [b"../", b"..\\", b"a/../../"])
def test_mindir_weights_above_the_folder(folder, start):
    name = "w" * (len(LOCATION) - len(start))
    model = (SPLIT / "split_graph.mindir").read_bytes()
    (folder / "m.mindir").write_bytes(model.replace(LOCATION, start + name.encode()))
    shutil.copy(SPLIT / LOCATION.decode(), folder.parent / name)
    assert "is outside the model's folder" in refusal("inspect", "m.mindir")


@pytest.mark.parametrize(
    ("target", "loads"), [("blobs/b", True), ("b", False), ("blobs/c/b", False)]
)
def test_a_hubs_cache_opens_only_its_blobs(folder, target, loads):
    cache = folder.parent
    (cache / "blobs/c").mkdir(parents=True)
    shutil.copy(SPLIT / "split_graph.mindir", cache / "blobs/a")
    shutil.copy(SPLIT / LOCATION.decode(), cache / target)
    (folder / "m.mindir").symlink_to("../blobs/a")
    (folder / "split_variables").mkdir()
    (folder / LOCATION.decode()).symlink_to(f"../../{target}")
    if loads:
        assert tazza.InferenceSession("m.mindir").get_outputs()
    else:
        assert "a link that leads outside" in refusal("inspect", "m.mindir")


def test_a_folder_of_links_to_a_model_and_its_weights(folder):
    for name in ["layers.onnx", "layers.data"]:
        (folder / name).symlink_to(shutil.copy(ROOT / "tests/models" / name, folder.parent))
    assert tazza.InferenceSession("layers.onnx").get_outputs()
    (folder / "layers.data").unlink()
    (folder / "layers.data").symlink_to(
        (folder.parent / "layers.data").rename("../other").resolve()
    )
    assert "a link that leads outside" in refusal("inspect", "layers.onnx")


@pytest.mark.parametrize(("name", "status"), [("config.json", 0), ("preprocessor_config.json", 1)])
def test_a_config_behind_a_link(folder, name, status):
    save_model(folder / "m.onnx", "Flatten", {"x": ("float32", [1, 1, 28, 28])})
    (folder / name).symlink_to(shutil.copy(ROOT / "examples/fashion" / name, folder.parent))
    picture = ROOT / "examples/fashion/0-boot.png"
    assert f"{name} is a link that leads out" in refusal("run", "m.onnx", picture, status=status)


SAVE = "() = Save(y, db='../saved', db_type='minidb')"
BODY = f"{SAVE}\ny = Relu(y)"
FILE_OPERATORS = [
    SAVE,
    "() = Checkpoint(y, db='../saved', db_type='minidb')",
    "y = Load(db='../stored', db_type='minidb')",
    "r = CreateDB(db='../stored', db_type='minidb')\ny = Load(r)",
    f"c = ConstantFill(shape=[1], value=1, dtype=5)\ny = If(c, y, then_net=Net({BODY!r}))",
    "() = Print(y, to_file=1)",
]


@pytest.mark.parametrize("code", FILE_OPERATORS)
@pytest.mark.parametrize("place", ["init", "predict"])
@pytest.mark.parametrize("opener", ["session", "predictor"])
def test_a_caffe2_model_uses_no_file(folder, code, place, opener):
    workspace.FeedBlob("y", X)
    workspace.RunNetOnce(bytes(Net(SAVE.replace("saved", "stored"))))
    init = "y = ConstantFill(shape=[2], value=1.0)\n" + code * (place == "init")
    predict = Net(code * (place == "predict") + "\nz = Add(x, y)", ["x", "y"], ["z"])
    with pytest.raises(tazza.Unsupported, match=r"workspace|Print"):
        if opener == "session":
            predict.session(Net(init)).run(None, {"x": X})
        else:
            workspace.Predictor(bytes(Net(init)), bytes(predict)).run([X])
    assert files_in(folder.parent) == ["stored"]


@pytest.mark.parametrize("name", ["../x", "up/x", "link"])
def test_a_log_stays_in_the_workspaces_folder(folder, name):
    (folder / "up").symlink_to("..")
    (folder / "link.log").symlink_to("../x.log")
    workspace.FeedBlob(name, X)
    text = f'op {{ type: "Print" input: "{name}" arg {{ name: "to_file" i: 1 }} }}'
    with pytest.raises(tazza.InvalidModel, match="outside the workspace's folder"):
        workspace.RunNetOnce(text)
    assert not files_in(folder.parent)
