"""PHP, Ruby, Perl and Erlang on other kernels and on arm64, in one recording."""

from guests import of_case

from harness import beam, perl, php


def profile(guest, *names):
    run = guest.recording("languages")
    assert not run.warnings
    return run.folded.where(lambda stack: stack[0].startswith(names))


def assert_whole_and_named(folded):
    whole = folded.without("[truncated]").without("[interpreted]").without("[jit]")
    assert whole.total > 0.98 * folded.total, folded.where(lambda stack: stack not in whole.stacks)
    return whole


@of_case("languages")
def test_php(guest):
    """Interpreted, and under the tracing JIT."""
    touring = profile(guest, "php").through("visit")
    regex = touring.through("regex")
    assert regex.whole > 0.98 and regex.share(*php.VISIT, "regex") > 0.98
    assert regex.share("php_pcre_match_impl") > 0.5
    touring = touring.without("pcre2_jit_match_8", "[jit]") if "arm64" in guest.kernel else touring
    whole, calls = php.without_opcache(assert_whole_and_named(touring)), php.CALLS + php.FIBERS
    for each in set(calls) - {("regex",)}:
        assert whole.through(*php.VISIT, *each).total > 20, whole.through(each[0])
    probes = whole.through(*php.PROBE)
    assert sum(probes.through(*php.VISIT, *each).total for each in calls) == probes.total, probes
    assert {stack[1] for stack in whole.without("fibers").stacks} == {"_start"}


RUBY_CALLS = [
    ("block in Tour#names", "Trade.begin", "Trade::Shop.open", "Trade::Shop#größe_λ"),
    ("Tour#blocks", "Object#repeat", "block in Tour#blocks", "Hash#each_pair"),
    ("Price#<=>", "Object#spin"),
    ("Tour#produce", "Kernel#loop", "block in Tour#produce", "Object#spin"),
    ("block in Tour#bridge", "Bridge.cross", "cross", "call_back"),
    ("block in Tour#threads", "Tour#squeeze", "Object#repeat"),
    ("block in Tour#threads", "Tour#split", "Object#repeat"),
]


@of_case("languages")
def test_ruby(guest):
    """On x86-64 this build catches exceptions with the C library's setjmp()."""
    touring = profile(guest, "ruby", "tour.rb").where(
        lambda stack: any(frame.startswith(("Tour#", "block in Tour#")) for frame in stack)
    )
    whole = assert_whole_and_named(touring)
    for calls in RUBY_CALLS:
        found = whole.through(*calls[-2:])
        assert found.total > 20 and found.share(*calls) == 1, (calls, found)
    assert {stack[1] for stack in whole.through("<main>").stacks} == {"_start"}


@of_case("languages")
def test_perl(guest):
    whole = assert_whole_and_named(profile(guest, "perl").through("main::visit"))
    spinning = whole.through("main::spin")
    found = {perl.scripted(stack[: stack.index("main::spin")]) for stack in spinning.stacks}
    expected = perl.told(guest.read("perl.said"))
    assert found == {tuple(name for name, _, _ in stack) for stack in expected}
    assert spinning.through("main::xs").share("main::inner", "cross", "call_back") == 1


@of_case("erlang")
def test_erlang(guest):
    folded = guest.recording("languages").folded
    whole = assert_whole_and_named(folded.through("tour:visit/2"))
    expected = beam.told(guest.read("erlang.said").partition("\n")[2])
    assert {beam.functions(stack) for stack in whole.through("tour:count/2").stacks} == {
        (*(name for name, _, _ in stack), "tour:spin/1", "tour:count/2") for stack in expected
    }
    assert whole.through("tour:nif/0", "beam_jit_call_nif", "cross", "grind").total > 20
    assert whole.through("tour:repeat/1").total > 20 and not beam.impossible(whole)
