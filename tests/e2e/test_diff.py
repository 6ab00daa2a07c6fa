"""Comparisons with known answers, and a gate that chance does not trip."""

import collections
import json
import random
import re

import pytest

from harness import pprof
from harness.pprof import message
from harness.run import record, refusal, report, stacktally


def diff(*args, status=0):
    done = stacktally("diff", *args)
    assert done.returncode == status, done.stderr
    return done


def functions(*args):
    result = json.loads(diff(*args, "-f", "json").stdout)
    return result["unit"], {row["name"]: row for row in result["functions"]}


@pytest.fixture
def pair(tmp_path):
    """The second is twice as long and twice as dense. One core of `gone` has become half of `come`."""
    before = pprof.write(tmp_path / "a", {"p;main;same;same": 1000, "p;main;gone": 1000})
    after = pprof.write(
        tmp_path / "b", {"p;main;same;same": 4000, "p;main;come": 2000}, hertz=200, seconds=20
    )
    return before, after


def test_in_cores_untouched_code_is_unchanged(pair):
    unit, rows = functions(*pair)
    assert unit == "cores"
    assert {name: row["self"]["change"] for name, row in rows.items()} == {
        "gone": -1,
        "come": 0.5,
        "same": 0,
        "main": 0,
        "p": 0,
    }
    assert (
        rows["main"]["total"]["before"],
        rows["main"]["total"]["after"],
        rows["same"]["total"]["after"],
    ) == (2, 1.5, 1)
    assert [
        (rows[n]["status"], rows[n]["self"]["significant"]) for n in ("gone", "come", "same")
    ] == [("vanished", True), ("new", True), ("present", False)]
    assert (
        diff(*pair).stdout == "p;main;come 0 2000\np;main;gone 4000 0\np;main;same;same 4000 4000\n"
    )
    assert "-1.000*  gone (vanished)" in diff(*pair, "-f", "text").stdout


def test_by_share(pair, tmp_path):
    unit, rows = functions(*pair, "--share")
    assert unit == "share" and rows["same"]["self"]["change"] == pytest.approx(1 / 6)
    assert "same;same 3000 4000" in diff(*pair, "--share").stdout
    (tmp_path / "bare").write_text("p;main;same;same 30\np;main;gone 10\n")
    assert functions(tmp_path / "bare", pair[1])[0] == "share"
    assert "same;same 30 4000" in diff(tmp_path / "bare", pair[1]).stdout


def test_filters_make_nothing_vanish(tmp_path):
    before = pprof.write(tmp_path / "a", {"p;f": 60, "p;g": 1})
    after = pprof.write(tmp_path / "b", {"p;f": 40, "p;g": 2})
    assert diff(before, after, "--min-count", 50).stdout == "p;f 60 40\n"


def test_gate(pair):
    assert "come" in diff(*pair, "--fail-above", "5%", status=3).stderr
    assert "no function grew" in diff(*pair, "--fail-above", "40%").stderr
    assert (
        json.loads(diff(*pair, "--fail-above", "25", "-f", "json").stdout)["verdict"]
        == "too_few_samples"
    )


def test_gate_is_not_misled(tmp_path):
    old = pprof.write(tmp_path / "a", {"v1;f": 5000, "v1;g": 5000})
    diff(old, pprof.write(tmp_path / "b", {"v2;f": 5000, "v2;g": 5000}), "--fail-above", 10)
    grown = pprof.write(tmp_path / "c", {"v1;f": 15000, "v1;g": 5000})
    diff(old, grown, "--share", "--focus", "^f$", "--fail-above", 10, status=3)
    assert "too few" in diff(old, pprof.write(tmp_path / "d", {}), "--fail-above", 10).stderr


def drawn(path, chance, weights, samples):
    names = [f"p;main;f{i}" for i in range(len(weights))]
    counts = collections.Counter(chance.choices(names, weights, k=samples))
    path.write_text("".join(f"{name} {count}\n" for name, count in counts.items()))
    return path


def test_chance_does_not_trip_the_gate(tmp_path):
    """With 300 samples, 16% strays from 9% to 23%."""
    chance, weights = random.Random(1), [16] * 3 + [1] * 52
    for _ in range(200):
        runs = [drawn(tmp_path / name, chance, weights, 300) for name in "ab"]
        assert "too few samples (300 and 300)" in diff(*runs, "--fail-above", "1%").stderr
    runs = [drawn(tmp_path / name, chance, weights, 30000) for name in "ab"]
    assert "no function grew" in diff(*runs, "--fail-above", "5%").stderr
    diff(
        runs[0],
        drawn(tmp_path / "c", chance, [27, *weights[1:]], 30000),
        "--fail-above",
        "5%",
        status=3,
    )


def test_real_runs(program, tmp_path):
    for name in ("old", "new"):
        binary = program("relay.c", f"-Drelay_work={name}")
        record("-o", tmp_path / f"{name}.pb.gz", "--", binary, 0.5)
    done = diff(tmp_path / "old.pb.gz", tmp_path / "new.pb.gz", "--fail-above", "10%", status=3)
    assert "new (new)" in done.stdout and "old (vanished)" in done.stdout


def test_refusals(pair, tmp_path):
    cycles = pprof.write(tmp_path / "cycles", {"a;f": 10}, kind=("cycles", "count"))
    assert "two profiles" in refusal("diff", pair[0], status=2)
    assert "cannot be written as dot" in refusal("diff", *pair, "-f", "dot", status=2)
    assert "'-5'" in refusal("diff", *pair, "--fail-above", "-5", status=2)
    assert "different units" in refusal("diff", pair[0], cycles)
    assert "no samples" in refusal("diff", pair[0], "/dev/null")


def write_places(path, samples, seconds=10):
    """Each sample is a count, its labels, and frames: (name, binary, build id, file, line)."""
    strings, frames, binaries, fields = {"": 0}, {}, {}, []

    def string(text):
        return strings.setdefault(text, len(strings))

    for count, labels, *stack in samples:
        ids = [(1, frames.setdefault(frame, len(frames) + 1)) for frame in reversed(stack)]
        pairs = [(3, message((1, string(k)), (2, string(v)))) for k, v in labels.items()]
        fields.append((2, message(*ids, (2, count), (2, count * 10**7), *pairs)))
    for (name, binary, build, file, line), number in frames.items():
        mapping = binaries.setdefault((binary, build), len(binaries) + 1) if binary else 0
        fields.append((4, message((1, number), (2, mapping), (4, message((1, number))))))
        fields.append((5, message((1, number), (2, string(name)), (4, string(file)), (5, line))))
    for (binary, build), number in binaries.items():
        fields.append((3, message((1, number), (3, -1), (5, string(binary)), (6, string(build)))))
    counts, weights = (
        message((1, string(a)), (2, string(b)))
        for a, b in [("samples", "count"), ("cpu", "nanoseconds")]
    )
    fields += [(1, counts), (1, weights), (10, seconds * 10**9), (11, weights), (12, 10**7)]
    path.write_bytes(message(*fields, *[(6, text.encode()) for text in strings]))
    return path


def script(name, file, line=1):
    return name, "", "", file, line


def native(name, binary, build="aa", file="", line=0):
    return name, binary, build, file, line


def leaves(tmp_path, *sides):
    """Two profiles, from maps of a leaf to its count."""
    return [
        write_places(tmp_path / name, [(n, {"process": "p"}, leaf) for leaf, n in side.items()])
        for name, side in zip("ab", sides, strict=True)
    ]


def selves(*args):
    rows = json.loads(diff(*args, "-f", "json").stdout)["functions"]
    return {
        (row["name"], row.get("origin")): (row["self"]["before"], row["self"]["after"])
        for row in rows
        if row["name"] != "p"
    }


def test_by_service_finds_what_the_sum_hides(tmp_path):
    def fleet(name, shop, mail, key="service"):
        counts = {"shop": shop, "mail": mail, "idle": 500}
        work = script("handle", "/app.py")
        samples = [(n, {"process": "python3", key: s}, work) for s, n in counts.items()]
        return write_places(tmp_path / name, samples)

    pair = fleet("a", 1000, 3000), fleet("b", 2500, 1500)
    assert "no function grew" in diff(*pair, "--fail-above", 20).stderr
    assert "handle in shop" in diff(*pair, "--by", "service", "--fail-above", 20, status=3).stderr
    groups = json.loads(diff(*pair, "--by", "service", "-f", "json").stdout)["groups"]
    assert [
        (g["name"], g["total"]["change"], [(f["name"], f["self"]["after"]) for f in g["functions"]])
        for g in groups
    ] == [
        ("mail", -1.5, [("handle", 1.5)]),
        ("shop", 1.5, [("handle", 2.5)]),
        ("idle", 0, [("handle", 0.5)]),
    ]
    text = diff(*pair, "--by", "service").stdout
    assert "+1.500*  shop\n" in text and "service:  shop" in text and "service:  idle" not in text
    old = fleet("c", 1000, 3000, "team"), fleet("d", 2500, 1500, "team")
    assert "+1.500*  shop\n" in diff(*old, "--by", "team").stdout
    assert "+0.000   python3\n" in diff(*old, "--by", "service").stdout
    assert f"{old[0]} names no services" in diff(old[0], pair[1], "--by", "service").stderr
    assert "no sample has the label 'tema'" in refusal("diff", *old, "--by", "tema", status=2)


def test_time_shows_what_fixed_work_hides(tmp_path):
    before = pprof.write(tmp_path / "a", {"p;slow": 650, "p;same": 350})
    after = pprof.write(tmp_path / "b", {"p;slow": 2500, "p;same": 700}, hertz=200, seconds=16)
    unit, rows = functions(before, after, "--measure", "time")
    assert unit == "time" and rows["slow"]["self"]["significant"]
    assert (rows["slow"]["self"]["change"], rows["same"]["self"]["change"]) == (6, 0)
    done = diff(before, after, "--measure", "time")
    assert (done.stdout, done.stderr) == ("p;same 700 700\np;slow 1300 2500\n", "")
    for scale in [], ["--share"]:
        assert "took 10.00 s and 16.00 s; if" in diff(before, after, *scale).stderr
    assert not diff(before, after, "--measure", "cores").stderr
    assert functions(before, after, "--measure", "share")[0] == "share"
    (tmp_path / "bare").write_text("p;slow 650\n")
    assert "with -F" in refusal("diff", tmp_path / "bare", after, "--measure", "time")
    assert "duration" in refusal("diff", tmp_path / "bare", after, "--measure", "cores")
    assert "one of the two" in refusal("diff", before, after, "--share", "--measure=time", status=2)


def test_time_is_the_default_for_whole_runs_of_a_command(program, tmp_path):
    whole, cut, merged = (tmp_path / f"{name}.pb.gz" for name in ("whole", "cut", "merged"))
    record("-o", whole, "--", program("split.c"), 0.1)
    record("-o", cut, "-d", "100ms", "--", program("split.c"), 600)
    report(whole, whole, "-o", merged)
    units = [functions(whole, after)[0] for after in (whole, cut, merged)]
    assert units == ["time", "cores", "cores"]


def test_functions_of_one_name_stay_apart(tmp_path):
    python, c = script("run", "/srv/job.py"), native("run", "/bin/app")
    pair = leaves(tmp_path, {python: 200, c: 1000}, {python: 1000, c: 200})
    assert selves(*pair) == {("run", "job.py"): (0.2, 1), ("run", "app"): (1, 0.2)}
    done = diff(*pair, "--fail-above", 20, status=3)
    assert "+0.800*  run [job.py]" in done.stdout and ": run [job.py]" in done.stderr
    assert diff(*pair).stdout == "p;run 1200 1200\n"
    assert "16.7%   16.7%  run [job.py]" in report(pair[0], "-f", "text")
    (node,) = json.loads(report(pair[0], "-f", "json"))["children"][0]["children"]
    assert (node["value"], node["origins"]) == (1200, {"job.py": 200, "app": 1000})
    (tmp_path / "names").write_text("p;run 1200\n")
    assert selves(tmp_path / "names", pair[1]) == {("run", None): (1, 1)}


@pytest.mark.parametrize("kind", ["callgrind", "gprof", "dot", "svg"])
def test_graphs_keep_the_modules_of_two_files_apart(tmp_path, kind):
    modules = {script("<module>", "/srv/shop.py"): 300, script("<module>", "/srv/mail.py"): 100}
    written = report(leaves(tmp_path, modules, modules)[0], "-f", kind)
    if kind == "svg":
        assert re.findall(r"<title>&#60;module&#62; \((\d+) samples", written) == ["300", "100"]
    else:
        assert "<module> [mail.py, line 1]" in written


def test_name_with_its_origin_finds_that_function(tmp_path):
    runs = {script("run", "/srv/p1/util.py"): 100, script("run", "/srv/p2/util.py"): 300}
    path = leaves(tmp_path, runs, runs)[0]
    assert "run [p2/util.py]" in report(path, "-f", "text")
    assert report(path, "--focus", "run [p2/util.py]") == "p;run 300\n"
    assert report(path, "--ignore", "run [p2/util.py:1]") == "p;run 100\n"


@pytest.mark.parametrize("name", ["[kernel]", "[jit]", "[unnamed in app-2]"])
def test_bracketed_name_is_no_set_of_letters(tmp_path, name):
    path = leaves(tmp_path, *[{native("in_time", "/bin/app"): 100}] * 2)[0]
    assert report(path, "--ignore", name) == "p;in_time 100\n"
    assert not report(path, "--ignore", "[a-z]")


def test_lambdas_that_have_moved_are_matched(tmp_path):
    def build(shift):
        def sort(line):
            return f"std::sort<main::{{lambda at line {line + shift}}}>"

        return {
            native(sort(9), "/bin/app", "aa", "/usr/include/algo.h", 5): 100,
            native(sort(20), "/bin/app", "aa", "/usr/include/algo.h", 5): 900,
            script(f"{{closure:a.php:{7 + shift}}}", "/srv/a.php", 7 + shift): 500,
        }

    pair = leaves(tmp_path, build(0), build(1))
    assert sorted(selves(*pair).values()) == [(0.1, 0.1), (0.5, 0.5), (0.9, 0.9)]
    diff(*pair, "--fail-above", 20)


def test_long_name_keeps_its_method_and_finds_itself(tmp_path):
    name = f"db::Table<{'Column<int>, ' * 20}Key>::scan"
    path = leaves(tmp_path, *[{native(name, "/bin/app"): 100}] * 2)[0]
    rows = [line for line in report(path, "-f", "text").splitlines() if "db::" in line]
    assert rows and all("db::Table<…>::scan" in row for row in rows)
    assert report(path, "--focus", "db::Table<…>::scan") == f"p;{name} 100\n"


def test_functions_are_matched_across_builds(tmp_path):
    def build(version, shift):
        return {
            script("<module>", f"/v{version}/shop/__init__.py"): 100,
            script("<module>", f"/v{version}/mail/__init__.py"): 200,
            script("<module>", f"/v{version}/only{version}.py"): 50,
            script("<lambda>", f"/v{version}/app.py", 10 + shift): 300,
            script("<lambda>", f"/v{version}/app.py", 20 + shift): 400,
            native("step", f"/v{version}/app-{version}", "aa", f"/v{version}/a.c", 5 + shift): 500,
            native("step", f"/v{version}/app-{version}", "aa", f"/v{version}/b.c", 9): 600,
            native("main", f"/v{version}/app-{version}"): 700,
        }

    pair = leaves(tmp_path, build(1, 0), build(2, 3))
    assert selves(*pair) == {
        ("<module>", "shop/__init__.py"): (0.1, 0.1),
        ("<module>", "mail/__init__.py"): (0.2, 0.2),
        ("<module>", "only1.py"): (0.05, 0),
        ("<module>", "only2.py"): (0, 0.05),
        ("<lambda>", "app.py:13"): (0.3, 0.3),
        ("<lambda>", "app.py:23"): (0.4, 0.4),
        ("step", "a.c"): (0.5, 0.5),
        ("step", "b.c"): (0.6, 0.6),
        ("main", None): (0.7, 0.7),
    }
    assert functions(*pair)[1]["main"]["binary"] == "/v2/app-2"


@pytest.mark.parametrize("new", ["app", "app-2"])
def test_stripped_builds_are_not_new_and_gone(tmp_path, new):
    library = {native("[libz.so+0x10]", "/lib/libz.so", "cc"): 500}
    before = {native(f"[app+0x{at}]", "/a/app", "aa"): at * 10 for at in (10, 40)}
    after = {native(f"[{new}+0x{50 - at}]", f"/b/{new}", "bb"): at * 10 for at in (20, 30)}
    pair = leaves(tmp_path, before | library, after | library)
    assert selves(*pair) == {
        (f"[unnamed in {new}]", None): (0.5, 0.5),
        ("[libz.so+0x10]", None): (0.5, 0.5),
    }
    said = diff(*pair, "--fail-above", 20).stderr
    assert "50% of the samples before and 50% after are in functions without names" in said
    assert not diff(pair[0], pair[0]).stderr


def test_pictures_give_time_in_seconds(pair):
    assert "20.000 to 30.000 s" in diff(*pair, "--measure", "time", "-f", "svg").stdout
