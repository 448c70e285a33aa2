"""Training against PyTorch's results, which from_torch/make.py has recorded."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import assert_close, run_ort

import tazza

FOLDER = Path(__file__).parent / "from_torch"
MODELS = [f"{k}_{e}" for k in ("resnet", "lstm", "transformer") for e in ("legacy", "dynamo")]
OPTIMIZERS = np.load(FOLDER / "optimizers.npz")
RECIPES = json.loads(OPTIMIZERS["keywords"].item())


def initializers(model):
    return {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}


def open_case(name):
    """Its arrays, its model, and the initializers that PyTorch's step changed, before and after."""
    case = np.load(FOLDER / f"{name}.npz")
    model = case["model"].tobytes()
    before = initializers(onnx.load_from_string(model))
    after = {key[6:]: case[key] for key in case if key.startswith("after/")}
    return case, model, {k: (before[k], a) for k, a in after.items() if (before[k] != a).any()}


@pytest.mark.parametrize("backends", ["cpu", "ref"])
@pytest.mark.parametrize("name", MODELS)
def test_gradients(name, backends):
    case, model, changed = open_case(name)
    trainer = tazza.Trainer(model, training_mode=name == "resnet_dynamo", backends=backends)
    gradients = trainer.gradients({"x": case["x"]}, case["target"])
    assert gradients.keys() == {key for key in changed if "running" not in key}
    for key, gradient in gradients.items():
        before, after = changed[key]
        np.testing.assert_allclose(gradient, before - after, rtol=1e-4, atol=1e-6, err_msg=key)


@pytest.mark.parametrize("name", MODELS)
def test_a_step_is_saved_for_inference(name, tmp_path):
    case, model, changed = open_case(name)
    trainer = tazza.Trainer(model, optimizer="sgd", lr=1, training_mode=name == "resnet_dynamo")
    assert trainer.step(case["x"], case["target"]) == pytest.approx(case["loss"], rel=1e-5)
    trainer.save(tmp_path / "tuned.onnx")
    saved = onnx.load(tmp_path / "tuned.onnx")
    onnx.checker.check_model(saved, full_check=True)
    for key, (_, after) in changed.items():
        assert_close(initializers(saved)[key], after)
    assert_close(trainer.predict(case["x"]), run_ort(saved, {"x": case["x"]})[0])
    assert tazza.Trainer(tmp_path / "tuned.onnx").weights().keys() == trainer.weights().keys()


@pytest.mark.parametrize("name", MODELS[2:])
def test_twice_the_batch(name):
    case, model, _ = open_case(name)
    trainer = tazza.Trainer(model)
    halves = [(case["x"], case["target"]), (case["x"][::-1, ::-1], case["target"])]
    first, second = (trainer.gradients(*half) for half in halves)
    both = trainer.gradients(*map(np.concatenate, zip(*halves, strict=True)))
    for key, gradient in both.items():
        assert_close(gradient, (first[key] + second[key]) / 2)


@pytest.mark.parametrize("index", range(len(RECIPES)))
def test_optimizers_schedules_and_clipping(index):
    trainer = tazza.Trainer(OPTIMIZERS["model"].tobytes(), loss="mse", **RECIPES[index])
    for x, target in zip(OPTIMIZERS["x"], OPTIMIZERS["target"], strict=True):
        trainer.step(x, target)
    assert trainer.steps == 8
    for key, weight in trainer.weights().items():
        assert_close(weight, OPTIMIZERS[f"{index}/{key}"], 2e-6)
