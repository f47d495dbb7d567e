from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rkhs_jax as rk


@dataclass
class Sketch:
    name: Literal["Gaussian", "Subsample"] = "Gaussian"
    m: int = 10

    def __post_init__(self):
        if self.m < 1:
            raise ValueError("m must be positive.")


@dataclass
class Run:
    lam: float | list[float]
    target: str = "y"
    file: Path | None = None
    sketch: Sketch | None = None
    tables: list[list[list[list[int]]]] = field(default_factory=list)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("configs") / "run.yaml"

    def read(text, *overrides, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return rk.read_config(path, Run, overrides)

    read.folder = path.parent
    return read


def test_the_schema_decides_what_a_value_means(read):
    run = read("lam: 1e-3\ntarget: no\nfile: a.csv\nsketch: {name: subsample, m: 010}")
    assert run == Run(0.001, "no", read.folder / "a.csv", Sketch("Subsample", 10))


@given(lams=st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_numbers_come_back_as_python_wrote_them(read, lams):
    assert read(f"lam: {lams}").lam == lams


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_read_the_same(read, encoding):
    assert read("lam: 2\r\ntarget: é\r\n", encoding=encoding) == Run(2, "é")


def test_overrides_replace_and_add(read):
    assert read("lam: 1", "lam=[1, 2]", "sketch.m=3") == Run([1, 2], sketch=Sketch(m=3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lam: 1\nlam: 2", "line 2: the key 'lam' is repeated"),
        ("lam: 1\nsketch: {nmae: Gaussian}", "line 2.*'sketch.nmae'.*nearest.*'sketch.name'"),
        ("", "'lam' is missing"),
        ("lam: 0,5", "lam must be a number or a list; got '0,5'"),
        ("lam: [1, .nan]", r"lam\[1\] must be a number"),
        ("lam: 1\nsketch: {m: 2.5}", "sketch.m must be a whole number"),
        ("lam: 1\nsketch: {m: 0}", "line 2: sketch: m must be positive"),
        ("lam: 1\n\ttarget: y", "line 2: not valid YAML"),
        ("lam: " + "[" * 30, "nests deeper than the limit"),
        ("#" * (2**20 + 1), "larger than the limit"),
        (
            f"lam: 1\ntables: [&c [&b [&a [{'1,' * 30}]{', *a' * 30}]{', *b' * 30}]{', *c' * 30}]",
            "past",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_merge_keys_yield_to_own_keys_earlier_merges_and_overrides(read):
    text = "<<: [{lam: 1, sketch: {<<: &s {name: Subsample, m: 2}, m: 3}}, {lam: 5, target: t}]"
    assert read(text) == Run(1, "t", sketch=Sketch("Subsample", 3))
    assert read(text, "sketch.m=4").sketch == Sketch("Subsample", 4)
    with pytest.raises(ValueError, match="line 2: not valid YAML: << takes mappings"):
        read("lam: 1\n<<: 3")
    with pytest.raises(ValueError, match=r"line 2.*'sketch.mm'"):
        read("lam: 1\nsketch: {<<: {mm: 3}}")


def test_an_override_can_pick_one_of_a_list_or_a_key_with_a_dot(tmp_path):
    @dataclass
    class Several:
        listed: list[Sketch]
        named: dict[str, Sketch]
        run: Run | None = None

    (path := tmp_path / "c.yaml").write_text("listed: [{m: 1}, {m: 2}]\nnamed: {at 0.5: {m: 3}}")
    found = rk.read_config(path, Several, ["listed[1].m=7", "named.at 0.5.m=8"])
    assert found == Several([Sketch(m=1), Sketch(m=7)], {"at 0.5": Sketch(m=8)})
    with pytest.raises(ValueError, match=r"picks \[2\], and its list ends at \[1\]"):
        rk.read_config(path, Several, ["listed[2].m=7"])
    with pytest.raises(ValueError, match=r"as overridden: the key 'run.lam' is missing"):
        rk.read_config(path, Several, ["run.target=t"])
