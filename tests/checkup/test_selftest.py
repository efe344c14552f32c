import sys


def test_everything_works_here_and_nothing_is_left(home):
    result = home.cli("selftest")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.count(" works\n") == 11 and result.stdout.endswith("All of it works.\n")
    assert home.records() == []


def test_it_goes_by_the_users_settings_and_gives_the_reason(home):
    (home.config / "jupyter_kerneldoctor_config.json").write_text(
        '{"KernelDoctor": {"rescue": false}}'
    )
    result = home.cli("selftest", sys.executable)
    assert result.returncode == 1 and result.stdout.endswith("do not always work: restore.\n")
    assert result.stdout.count("does not work. Saving variables is turned off") == 3


def test_a_kernel_that_cannot_be_tested(home):
    home.add_kernelspec("other", language="R")
    home.add_kernelspec("missing", python="/nowhere/python")
    home.add_kernelspec("dying", [sys.executable, "-c", "import no_such_module"])
    words = {
        "other": "only a Python",
        "missing": "could not be started",
        "dying": "no_such_module",
        "absent": "no kernel is called",
    }
    for name, expected in words.items():
        result = home.cli("selftest", name)
        assert result.returncode == 2 and expected in result.stderr, name
