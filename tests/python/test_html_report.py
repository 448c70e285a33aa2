"""The page that `inspect --html` and `bench --html` write, as headless Chromium shows it."""

import gzip
import io
import itertools
import json
import random
import re

import numpy as np
import onnx
import pytest
import tflite_models as tflite
from browser import PROGRAM, Browser
from caffe2_nets import Net, fills
from command import refusal, tazza
from onnx import helper
from PIL import Image
from support import ROOT, make_model, value_info

FASHION = ROOT / "examples/fashion/model.onnx"
node = helper.make_node


def write(folder, model, command="inspect", *flags):
    """`model` is a path, or a ModelProto."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / "m.onnx")
        model = folder / "m.onnx"
    runs = ["--runs", 2] if command == "bench" else []
    tazza(command, model, "--html", folder / "report.html", *runs, *flags)
    return folder / "report.html"


def data_of(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text(), re.S)[1])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not PROGRAM:
        pytest.skip("Chromium is not installed (Debian's chromium-headless-shell)")
    started = Browser(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def show(browser, tmp_path):
    def write_and_open(*words, **how):
        browser.open(write(tmp_path, *words), **how)
        return browser

    return write_and_open


def rows(page):
    return page.ask("[...document.querySelectorAll('.row .name')].map((row) => row.textContent)")


def find(page, query):
    page.ask("document.activeElement.blur()")
    page.press("/")
    page.type(query)
    return rows(page)


def choose(page, query):
    """Selects the first match, and returns the details."""
    find(page, query)
    page.press("ArrowDown", "Enter")
    return page.text("#details")


def figures(page):
    pairs = (
        "[...figures.children].map((f) => [f.firstChild.textContent, f.lastChild.firstChild.data])"
    )
    return dict(page.ask(pairs))


def network():
    """Has a node with each fate."""
    nodes = [
        node("Neg", ["negated"], ["w"], "weigh"),
        node("Conv", ["x", "w"], ["a"], "stem", pads=[1, 1, 1, 1]),
        node("BatchNormalization", ["a", *"ssss"], ["b"], "norm"),
        node("Dropout", ["b"], ["c"], "drop"),
        node("Relu", ["c"], ["positive"], "clamp"),
        node("Hardmax", ["positive"], ["d"], "best"),
        node("MaxPool", ["d"], ["e"], "first", kernel_shape=[2, 2], strides=[2, 2]),
        node("MaxPool", ["d"], ["f"], "second", kernel_shape=[2, 2], strides=[2, 2]),
        node("Det", ["e"], ["g"], "rare"),
        node("Shape", ["f"], ["size"], "measure"),
        node("Erf", ["f"], ["unread"], "idle"),
    ]
    weights = {"negated": np.ones((8, 3, 3, 3), "float32"), "s": np.ones(8, "float32")}
    return make_model(nodes, {"x": ("float32", ["N", 3, "H", "H"])}, ["g", "size"], weights)


# ---- The file ----


def test_wrong_usage_writes_nothing(tmp_path):
    model = tmp_path / "m.onnx"
    model.write_bytes(FASHION.read_bytes())
    page = tmp_path / "page.html"
    assert "give one of" in refusal("inspect", model, "--json", "--html", page, status=2)
    assert "would replace" in refusal("inspect", model, "--html", model, status=2)
    assert "would replace" in refusal("bench", model, "--trace", model, status=2)
    assert "two files" in refusal("bench", model, "--html", page, "--trace", page, status=2)
    assert "a folder" in refusal("inspect", model, "--html", tmp_path)
    assert not tazza("bench", model, "--html", tmp_path / "absent/page.html", status=1).stdout
    assert list(tmp_path.iterdir()) == [model] and model.read_bytes() == FASHION.read_bytes()


def test_memory_is_that_of_the_plan(tmp_path):
    """Each product needs its operand and its result, and only the last result outlasts the run."""
    widths = [16, 64, 256, 32, 16]
    nodes = [node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(4)]
    weights = {f"w{i}": np.ones(widths[i : i + 2], "float32") for i in range(4)}
    model = make_model(nodes, {"x0": ("float32", ["N", 16])}, ["x4"], weights)
    page = write(tmp_path, model, "bench", "--shape", "N=10", "--backends", "ref")
    measures = data_of(page)["timing"]["measures"]
    assert [m["temporary_bytes"] / 40 for m in measures] == [64, 64 + 256, 256 + 32, 32]
    assert measures[-1]["lasting_bytes"] == 40 * 16
    assert [m["multiply_adds"] for m in measures] == [10 * w.size for w in weights.values()]


# ---- What it says ----


def test_fates_and_placement(show):
    page = show(network())
    assert page.requests == [page.ask("location.href")]
    assert find(page, "fused") == ["stem", "norm", "clamp"]
    assert find(page, "folded") == ["weigh"]
    assert find(page, "repeat") == ["second"]
    assert find(page, "planned") == ["measure"]
    assert find(page, "removed") == ["drop", "idle"]
    assert (
        "Runs on ref" in (text := choose(page, "DET")) and "cpu: it has no kernel for Det" in text
    )
    assert "float32[N,8,H // 2,H // 2]" in choose(page, "maxpool first")
    assert "Runs on cpu" in (text := choose(page, "stem")) and "pads[1, 1, 1, 1]" in text
    page.press("v")
    assert "Fused from 3 nodesConv stemBatchNormalization normRelu clamp" in page.text("#details")


def test_a_pattern_is_one_step(show):
    nodes = [
        node("MatMul", ["q", "k"], ["a"], "scores"),
        node("Identity", ["a"], ["b"], "same"),
        node("Mul", ["b", "half"], ["c"], "scale"),
        node("Softmax", ["c"], ["d"], "share"),
        node("MatMul", ["d", "v"], ["e"], "mix"),
        node("Tanh", ["e"], ["y"], "after"),
    ]
    inputs = dict.fromkeys("qkv", ("float32", [1, 2, 32, 32]))
    page = show(make_model(nodes, inputs, ["y"], {"half": np.float32(0.5)}))
    assert find(page, "cpu:attention") == ["scores", "scale", "share", "mix"]


def test_steps_have_the_symbols_of_the_model(show):
    inputs = dict.fromkeys("ab", ("float32", ["N", 3]))
    page = show(make_model([node("Add", ["a", "b"], ["y"])], inputs, ["y"]))
    page.press("v")
    assert choose(page, "add").count("float32[N,3]") == 3


def test_figures_follow_the_symbols(show):
    page = show(network())
    page.click("input[aria-label=H]")
    page.ask("document.activeElement.select()")
    page.type("10")
    assert figures(page)["Multiply-adds"] == f"{8 * 3 * 3 * 3 * 10 * 10 / 1000} k"
    assert figures(page)["Peak memory"] == f"{4 * (3 + 8 + 8) * 10 * 10 / 1000} kB"
    assert page.ask("document.activeElement.value") == "10"

    for text in ["(H + 3) // 4 - 2 * N", "-H // 4", "max(H - 12, 0) * min(1, N, H)", "N * H // 4"]:
        found = page.ask(f"evaluate('{text}', new Map([['H', 10], ['N', 3]]))")
        assert found == eval(text, {"H": 10, "N": 3})


def test_bench_shows_each_step(show):
    page = show(FASHION, "bench", "--shape", "batch=4")
    profile = tazza("bench", FASHION, "--shape", "batch=4", "--runs", 1, "--profile").stdout
    kernels = [line.split()[4] for line in profile.split("\n\n")[1].splitlines()[1:]]
    assert page.ask("report.timing.measures.map((m) => m.kernel)") == kernels
    assert re.fullmatch(r"[\d.]+ [µm]?s", figures(page)["Median run"])

    seconds = page.ask("charts.series.map((item) => item.cost)")
    slowest = seconds.index(max(seconds))
    x, y = page.ask(
        f"[cost.offsetLeft + AXIS_WIDTH + {slowest + 0.5} * charts.pitch, cost.offsetTop]"
    )
    page.click_at(x, y + 20)
    assert re.search(r"Time[\d.]+ [µm]?s [\d.]+%.*Memory in use", page.text("#details"))
    assert page.ask(f"state.selected === charts.series[{slowest}].node")
    page.click("#sort")
    page.ask("list.scrollTop = 0")
    assert page.ask("roster.nodes[0].cost") >= max(seconds)


def test_a_model_that_cannot_run_is_still_shown(show):
    page = show(network(), "inspect", "--backends", "opencl:99")
    assert "It cannot run" in page.text("#details") and "stem" in rows(page)
    assert page.ask("document.getElementById('view-program').disabled")


def test_names_stay_text(show, tmp_path):
    names = [
        "</script><script>window.hit = 1</script>",
        "<img src=x onerror='window.hit = 1'>",
        "<!--<script>",
        "\"'`${x}\\ &amp; \u2028 \U0001f375 \x01",
        "/* scripts */",
        "__proto__",
        "stray BYTE",
    ]
    nodes = [node("Tanh", [a], [b], b) for a, b in itertools.pairwise(names)]
    nodes.append(node("Pad", [names[-1], "pads"], ["y"], names[0]))
    inputs = {names[0]: ("float32", [names[1]])}
    model = make_model(nodes, inputs, ["y"], {"pads": np.array([1, 1])})
    model.producer_name = names[1]
    path = tmp_path / "<img src=x>.onnx"
    path.write_bytes(model.SerializeToString().replace(b"BYTE", b"BYT\xff"))
    names[-1] = r"stray BYT\xff"
    tazza(
        "bench",
        path,
        "--runs",
        1,
        "--trace",
        tmp_path / "t",
        "--html",
        tmp_path / "b",
    )
    assert json.loads((tmp_path / "t").read_text()) and data_of(tmp_path / "b")

    page = show(path)
    assert page.text("h1") == path.name and names[1] in page.text("#subtitle")
    for name in names:
        page.press("ArrowDown")
        assert page.text("#details h2 + p") == name
    assert page.ask("[window.hit, document.scripts.length, document.images.length]") == [None, 2, 0]
    assert len(page.requests) == 1


# ---- Formats and subgraphs ----


def test_subgraphs_by_keyboard(show):
    def branch(op):
        nodes = [node("Cos", ["x"], [f"{op}_in"]), node(op, [f"{op}_in"], [f"{op}_out"])]
        return helper.make_graph(nodes, op, [], [value_info(f"{op}_out", ("float32", [4]))])

    choice = node(
        "If", ["c"], ["y"], "choice", then_branch=branch("Exp"), else_branch=branch("Abs")
    )
    page = show(make_model([choice], {"c": ("bool", []), "x": ("float32", [4])}, ["y"]), "bench")
    page.press("v", "Home", "ArrowDown")
    assert "then_branch 2 nodes" in page.text("#details")
    page.press("Enter")
    assert re.fullmatch("Main graphIf (then|else)_branch", page.text("#trail"))
    page.press("Escape")
    assert page.text("#details h2 + p") == "choice"
    # The branches' nodes have no names, and the same operators and positions. Only one is taken.
    assert re.search("Time of its step.*Cos Exp_inExp Exp_out", choose(page, "exp_in"))
    assert "Time" not in (text := choose(page, "abs_in")) and "Cos Abs_inAbs Abs_out" in text
    assert page.text("#trail").endswith("else_branch")


def test_tflite(show, tmp_path):
    x, w = tflite.sample("float32", 1, 6, 6, 2), np.ones((4, 3, 3, 2), "float32")
    options = tflite.options("Conv2D", strideW=1, strideH=1, fusedActivationFunction=1)
    conv = tflite.node("CONV_2D", [x, w, w[:, 0, 0, 0]], tflite.result("float32"), options)
    (tmp_path / "m.tflite").write_bytes(tflite.write(tflite.Graph([conv])))
    page = show(tmp_path / "m.tflite")
    assert page.text("#subtitle").startswith("TFLite") and figures(page)["Nodes"] == "1"
    assert re.search(r"CONV_2D.*Runs on cpu.*Outputs.*float32\[1,6,6,4\]", choose(page, "conv_2d"))


@pytest.mark.parametrize("command", ["inspect", "bench"])
def test_caffe2(show, tmp_path, command):
    net = Net("h = FC(x, w, b)\ny = Relu(h)", ["x", "w", "b"], ["y"]).save(tmp_path / "net.pbtxt")
    init = fills(w=np.ones((5, 12), "float32"), b=np.ones(5, "float32")).save(tmp_path / "init")
    page = show(net, command, "--weights", init, "--shape", "x=2x3x4")
    assert page.text("#subtitle").startswith("Caffe2") and figures(page)["Multiply-adds"] == "120"
    assert re.search("Fused.*FC hRelu y", choose(page, "fused"))


def test_mindir(show, tmp_path):
    path = tmp_path / "while.mindir"
    path.write_bytes(gzip.decompress((ROOT / "tests/mindir/2.10/while.mindir.gz").read_bytes()))
    page = show(path)
    assert page.text("#subtitle").startswith("MindIR")
    assert "Subgraphs▸ body" in choose(page, "loop")
    page.press("Enter", "End")
    assert page.text("#trail").endswith("body") and page.text("#details h2") == "Output"


# ---- Drawing ----

OVERLAPS = """(() => {
  const nodes = state.graph.nodes.toSorted((a, b) => a.y - b.y || a.x - b.x);
  const covers = (a, b) => a?.y === b.y && !(a.x + a.width <= b.x);
  const sideways = nodes.filter((b, i) => covers(nodes[i - 1], b));
  const upwards = nodes.filter((b) => b.before.some((a) => !(a.y + a.height < b.y)));
  return [nodes.length, sideways.length, upwards.length];
})()"""


def sums(operands):
    """Node i adds the two earlier values that operands[i] lists."""
    nodes = [
        node("Add", [f"v{a}", f"v{b}"], [f"v{i}"], f"sum_{i}_")
        for i, (a, b) in enumerate(operands, 1)
    ]
    return make_model(nodes, {"v0": ("float32", ["N", 8])}, [f"v{len(nodes)}"])


def test_a_tangle_has_no_overlaps(show):
    draw = random.Random(0).randrange
    page = show(sums([(max(i - draw(4), 0), draw(i + 1)) for i in range(200)]))
    assert page.ask(OVERLAPS) == [202, 0, 0]


def test_five_thousand_nodes(show):
    page = show(sums([(i, i - i % 5 if i % 5 else 0) for i in range(5000)]))
    assert page.text("#count") == "5,000 nodes" and page.ask(OVERLAPS) == [5002, 0, 0]
    assert page.ask("document.querySelectorAll('*').length") < 1000
    assert page.ask("viewport.layout.width") < 1000  # so scrolling keeps it in sight
    assert find(page, "sum_4321_") == ["sum_4321_"]
    page.press("Enter", "Escape")
    corner = page.ask("graph.getBoundingClientRect().toJSON()")
    size = page.ask("viewport.size")
    page.click_at(corner["x"] + size["width"] / 2, corner["y"] + size["height"] / 2)
    assert page.text("#details h2 + p") == "sum_4321_"
    page.press("ArrowUp", "0")
    assert page.text("#details h2 + p") == "sum_4320_"


def test_light_and_dark(show):
    def graph_area(page):
        picture = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("L"))
        return picture[120:400, 300:600]

    page = show(FASHION, scheme="dark", width=1050, height=640)
    dark = graph_area(page)
    page.click("#theme")
    light = graph_area(page)
    assert np.median(dark) < 50 and dark.max() > 180
    assert np.median(light) > 200 and light.min() < 80
