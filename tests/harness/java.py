"""JDKs, programs for them, and what their bytecode says a stack can be."""

import contextlib
import os
import re
from pathlib import Path

from harness.programs import WORKLOADS, compile_to, sh
from harness.run import running
from harness.servers import QUIET, free_port, wait_for_port

SOURCES = WORKLOADS / "java"
DEBIAN_JAVAC = "/usr/lib/jvm/default-java/bin/javac"
METHOD = re.compile(r"\S+ (\S+)\.([^.(]+)\(.*\)")
JETTY = [
    *(
        f"/usr/share/java/jetty9-{part}.jar"
        for part in ["http", "io", "security", "server", "servlet"]
    ),
    *(f"/usr/share/java/{jar}.jar" for jar in ("jetty9-util", "jetty9-util-ajax", "servlet-api")),
]


class Jdk:
    def __init__(self, javac=DEBIAN_JAVAC):
        self.bin = Path(javac).resolve().parent
        said = sh("sh", "-c", '"$0" -version 2>&1', self.bin / "java")
        self.major = int(re.search(r'version "(?:1\.)?(\d+)', said)[1])
        self.headers = [f"-I{self.bin.parent}/include{below}" for below in ("", "/linux")]

    def __str__(self):
        return f"java{self.major}"

    def build_tour(self, folder):
        sh(self.bin / "javac", "-d", folder, SOURCES / "Tour.java")
        compile_to(folder / "libbridge.so", SOURCES / "bridge.c", "-shared", "-fPIC", *self.headers)

    def tour(self, folder, *arguments, flags=()):
        places = [f"-Djava.library.path={folder}", "-XX:+PerfDisableSharedMem", "-cp", folder]
        places += ["--enable-native-access=ALL-UNNAMED"] * (self.major >= 24)
        return [self.bin / "java", *flags, *places, "Tour", *arguments]

    def disguised(self, folder):
        """What to put before a command, for its JVM to say that it is Java 99."""
        (library,) = self.bin.parent.glob("**/server/libjvm.so")
        copy = folder / "libjvm.so"
        if not copy.exists():
            copy.write_bytes(
                re.sub(rb"(?<= JRE \()..|(?<=\()1\.(?=8\.0)", b"99", library.read_bytes())
            )
        script = 'mount --bind "$0" "$1" && shift && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", script, copy, library]

    def compilation(self, folder, classes, flags=()):
        """A command line of javac's, with work for its inference of types."""
        for number in range(classes):
            methods = "".join(
                f"Map<String, List<Integer>> group{n}(List<C{(number + n) % classes}> all) {{"
                f"try {{ total += all.get({n}).name.length(); }} catch (Exception e) {{ total--; }}"
                f"return all.stream().filter(c -> c.total > {n}).collect(groupingBy("
                "c -> c.name + name, mapping(c -> c.total, toList()))); }\n"
                for n in range(8)
            )
            (folder / f"C{number}.java").write_text(
                "import java.util.*; import static java.util.stream.Collectors.*;\n"
                f"class C{number} {{ String name; int total;\n{methods}}}\n"
            )
        sources = sorted(folder.glob("C*.java"))
        return [self.bin / "javac", *(f"-J{flag}" for flag in flags), "-d", folder, *sources]

    @contextlib.contextmanager
    def jetty(self, folder, cgroup, flags=()):
        """Under load from outside the cgroup."""
        path, port = ":".join([*JETTY, str(folder)]), free_port()
        sh(self.bin / "javac", "-cp", path, "-d", folder, SOURCES / "Shop.java")
        command = [*cgroup.enter(), self.bin / "java", *flags, "-cp", path, "Shop", port]
        with running(*command, **QUIET) as server:
            wait_for_port(port)
            load = ["-t1", "-c8", "-d2h", "-H", "Accept-Encoding: gzip"]
            with running("wrk", *load, f"http://127.0.0.1:{port}/?q=red+green+tea+cup", **QUIET):
                yield server

    def calls_of(self, classes, path):
        """For each method's class and name, the names that its bytecode invokes."""
        calls, path = {}, ":".join(map(str, [self.bin.parent / "lib/tools.jar", *path]))
        listing = sh(
            "sh", "-c", '"$@" || :', "sh", self.bin / "javap", "-c", "-p", "-cp", path, *classes
        )
        for line in listing.splitlines():
            if found := re.match(r"(?:\w+ )*(?:class|interface) ([\w.$]+)", line):
                owner = found[1]
            elif found := re.match(r"  (?=\S)(?:(?:.* )?([\w.$]+)\(|static \{)", line):
                name = {owner: "<init>", None: "<clinit>"}.get(found[1], found[1])
                callees = calls.setdefault((owner, name), set())
            elif found := re.search(r'invoke\w+ .*Method (?:\S+\.)?"?([\w$<>]+)"?:', line):
                callees.add(found[1])
        return calls

    def impossible(self, folded, *path):
        """The stacks in which a method stands under one whose bytecode does not call it."""
        pairs = {stack: set(java_calls(stack)) for stack in folded.stacks}
        owners = {caller[0] for each in pairs.values() for caller, _ in each}
        calls = self.calls_of([o for o in owners if "$$" not in o and ".invoke." not in o], path)
        calls.pop(("jdk.internal.vm.Continuation", "enterSpecial"), None)  # which is native
        assert len(calls) > 10
        return folded.where(
            lambda stack: any(
                callee[1] not in calls.get(caller, callee) and ".invoke." not in callee[0]
                for caller, callee in pairs[stack]
            )
        )


# For each case of Tour.java, the calls that lead to where it spends its time.
VISIT = "void Tour.main(java.lang.String[])", "void Tour.visit(java.lang.String)"
LIGHT, FIB = "void Tour.light()", "long Tour.fib(int)"
CASES = {
    "split": ("void Tour.split()", "void Tour.heavy()", FIB),
    "inlined": ("void Tour.inlined()", "long Tour.wrapper(long)", "long Tour.grind(long)"),
    "deep": ("void Tour.deep()", *["void Tour.descend(int)"] * 501, LIGHT),
    "dispatch": ("void Tour.dispatch()",),
    "exceptions": ("void Tour.exceptions()", *["void Tour.raise(int)"] * 13),
    "garbage": ("void Tour.garbage()",),
    "copies": ("void Tour.copies()",),
    "jni": ("void Tour.jni()", "void Tour.bridge()", "Java_Tour_bridge", "call_back"),
}


def java_calls(stack):
    methods = [METHOD.fullmatch(frame) for frame in stack]
    pairs = zip(methods, methods[1:], strict=False)
    return [(caller.groups(), callee.groups()) for caller, callee in pairs if caller and callee]


def named_share(folded):
    """Of the frames in generated code."""
    named = sum(n * sum(map(bool, map(METHOD.fullmatch, s))) for s, n in folded.stacks.items())
    return named / (named + sum(n * s.count("[jit]") for s, n in folded.stacks.items()))


def jdks():
    return [Jdk(javac) for javac in os.environ.get("JAVACS", DEBIAN_JAVAC).split()]
